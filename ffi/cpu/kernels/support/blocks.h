// Reads blocks and cuts them up, for the planning halves of kernels.
#pragma once

#include <cassert>

#include "cpu/kernels/support/list.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

using Planner = void(const Block&, Program&);

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
// The lanes in a vector of the block's sums.
inline int64_t width_of(const Block& block) {
  return JAXPOOL_VECTOR_BYTES / size_of(sum_type(block.src_type));
}

// The number of positions where a grid's windows might start, if its stride were 1.
inline int64_t starts_of(const Windows& w) {
  return (w.results - 1) * (w.grid.backward ? 1 : w.grid.stride) + 1;
}

// How far a result's first tap lies from it, at stride 1.
inline int64_t origin_of(const Grid& grid) { return grid.backward ? -grid.origin : grid.origin; }

inline Place shifted(Place place, int64_t elements, DType dtype) {
  return {place.buffer, place.bytes + elements * size_of(dtype)};
}

// Where a span's tap lies among the sources, and its weight.
inline int64_t source_of(const Windows& w, const Span& span, int64_t tap) {
  return w.map ? w.map[span.first + tap * w.step] : span.first + tap * w.step;
}
inline double weight_of(const Windows& w, const Span& span, int64_t tap) {
  return w.weights ? w.weights[span.first + tap * w.step] : 1;
}

// One element of a block's results, which are counted in memory order across lanes, results and
// planes. It has a window, the place where that window's source 0 lies, and its whole factor.
struct Element {
  Span span;
  int64_t origin;
  double factor;

  Element(const Block& block, int64_t place, const double* of_planes) {
    const int64_t lane = place % block.lanes, result = place / block.lanes;
    const int64_t plane = result / block.along.results;
    span = block.along.spans[result % block.along.results];
    origin = plane * block.planes.src_pitch + lane;
    factor = block.scaling.all * span.factor * (of_planes ? of_planes[plane] : 1) *
             (block.scaling.lanes ? block.scaling.lanes[lane] : 1);
  }
};

// Whether result j is result i again, `shift` sources further.
inline bool recurs(const Windows& w, int64_t i, int64_t j, int64_t shift) {
  const Span &a = w.spans[i], &b = w.spans[j];
  bool alike = a.count == b.count && a.factor == b.factor;
  for (int64_t t = 0; alike && t < (w.map || w.weights ? a.count : min(a.count, 1)); ++t) {
    alike = source_of(w, a, t) + shift == source_of(w, b, t) &&
            weight_of(w, a, t) == weight_of(w, b, t);
  }
  return alike;
}

// The block with only the results [begin, end) of its innermost pooled axis.
inline Block part_of(Block block, int64_t begin, int64_t end) {
  block.along.spans += begin;
  block.along.results = end - begin;
  block.along.grid = {};
  block.dst = shifted(block.dst, begin * block.along.dst_pitch, block.dst_type);
  return block;
}

// The elements that can be read from the start of the last `count` planes.
inline int64_t readable_from_last(const Block& block, int64_t count) {
  return block.readable - (block.planes.count - count) * block.planes.src_pitch;
}

// The block with only the planes [begin, end).
inline Block planes_of(Block block, int64_t begin, int64_t end) {
  block.planes.count = end - begin;
  block.src = shifted(block.src, begin * block.planes.src_pitch, block.src_type);
  block.dst = shifted(block.dst, begin * block.planes.dst_pitch, block.dst_type);
  block.readable -= begin * block.planes.src_pitch;
  if (block.scaling.planes) block.scaling.planes += begin;
  return block;
}

// The block with only one plane, inside which `loop` takes the place of the planes.
inline Block within_plane(Block block, int64_t plane, const Loop& loop) {
  block = planes_of(block, plane, plane + 1);
  if (block.scaling.planes) block.scaling.all *= *block.scaling.planes;
  block.planes = loop, block.scaling.planes = nullptr;
  return block;
}

// A block that only copies, whose lanes are a whole row of this block's results. Their factors
// become factors of the lanes.
inline Block as_one_row(Block block, Program& program) {
  const double* const of_lanes = block.scaling.lanes;
  const int64_t lanes = block.lanes, all = block.along.results * lanes;
  List<double> factors(program, all);
  bool varies = false;
  for (int64_t i = 0; i < all; ++i) {
    factors.add(block.along.spans[i / lanes].factor * (of_lanes ? of_lanes[i % lanes] : 1));
    varies |= factors.back() != 1;
  }
  block.lanes = all, block.along = kCopy, block.scaling.lanes = varies ? factors.begin() : nullptr;
  return block;
}

// The weights of the sources, repeated for each lane, or null if there are none.
inline const double* weights_by_element(const Block& block, Program& program) {
  const Windows& w = block.along;
  if (!w.weights) return nullptr;
  List<double> weights(program, w.sources * block.lanes);
  for (int64_t i = 0; i < w.sources * block.lanes; ++i) weights.add(w.weights[i / block.lanes]);
  return weights.begin();
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
