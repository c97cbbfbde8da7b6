// Short windows of any kind, along up to three axes. Vectors run along the lanes, and each result
// is summed in registers.

#include "cpu/kernels/many_lanes/gather.h"
#include "cpu/kernels/many_lanes/stretches.h"
#include "cpu/kernels/support/byte_strip.h"
#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/interior.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// With this many lanes, each copy of a result fills a page, and even a few copies are too many
// streams. Summing again is then cheaper, unless each sum must be rounded to half precision.
constexpr int64_t kPageLanes = 1024;
constexpr int64_t kMostVectors = 8, kMostRows = 2 * kLongestChain;
// Narrow strips are summed for several planes at once, as far as the registers allow.
constexpr int kNarrowPlanes = 4, kMostNarrowVectors = JAXPOOL_VECTOR_BYTES > 32 ? 4 : 3;
constexpr int64_t kMostPeriodVectors = 3;  // wider lanes stream better one result at a time
constexpr int64_t kLeastOwnVectors = 8;    // shorter lanes join those of their neighbours
constexpr int64_t kLeastRepeats = 4;       // fewer alike results do not repay a call of their own
constexpr int64_t kLeastStretchVectors = 16;  // shorter runs do not repay a call of stretches.cc

struct InnerTap {
  int64_t offset;  // from the result's first tap
  double weight;
};

// Neighbouring results of the innermost axis that are alike. They are `repeats` sums whose sources
// lie `shift` apart, and each sum is stored `copies` times.
struct Inner {
  int64_t src, dst, count, copies, repeats, shift;
  const InnerTap* taps;  // there are `count` of them
  double factor;
};

struct OuterTap {
  Place row;
  double weight;
  int64_t is_fresh;  // whether no earlier result has read this row, so that it needs prefetching
};

// One result of the outer axes: the rows that it adds up, and the places that it is stored to.
struct Outer {
  Kept<OuterTap> taps;
  Kept<int64_t> places;
  int64_t src, dst;
  double factor;
};

struct Gather : Frame {
  Kept<Outer> outers;
  Kept<Inner> inners;
  int64_t fresh;  // so many of a result's last inner taps are new, and worth prefetching
  int64_t tap_pitch, copy_pitch;
  int64_t centre;  // this is subtracted from each 8-bit source
};

// R planes are summed together, so that a narrow strip has enough work to repay its loops. Taps are
// irregular if they are weighted, or not evenly spaced.
template <class St, bool kIrregular, int R>
void gather(const void* arguments, Buffers buffers) {
  using Src = typename St::Src;
  using Dst = typename St::Dst;
  using S = typename St::S;
  const Gather g = *static_cast<const Gather*>(arguments);
  const int64_t last = St::last_of(g.lanes);
  const int64_t src_pitch = g.planes.src_pitch, dst_pitch = g.planes.dst_pitch;
  for (const Outer& outer : g.outers) {
    const Src* rows[kMostRows];
    const int64_t row_count = outer.taps.size;
    for (int64_t t = 0; t < row_count; ++t) rows[t] = at<Src>(buffers, outer.taps.data[t].row);
    for (int64_t next = 0; next < g.planes.count; next += R) {
      const int64_t plane = min(next, g.planes.count - R);
      for (const Inner& inner : g.inners) {
        S factors[R];
        each<R>([&](auto r) JAXPOOL_LAMBDA {
          factors[r] = g.of_plane<S>(plane + r) * S(outer.factor * inner.factor);
        });
        const int64_t count = inner.count, copies = inner.copies;
        int64_t src = plane * src_pitch + outer.src + inner.src;
        Dst* dst = g.dst_of<Dst>(buffers, plane) + outer.dst + inner.dst;
        for (int64_t i = inner.repeats; i > 0;
             --i, src += inner.shift, dst += copies * g.copy_pitch) {
          St::cover(R > 1 ? 0 : g.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
            St sums[R] = {};
            if constexpr (sizeof(Src) == 1)
              each<R>([&](auto r) JAXPOOL_LAMBDA { sums[r].fill(-g.centre * row_count * count); });
            for (int64_t t = 0; t < row_count; ++t) {
              const int64_t stale = outer.taps.data[t].is_fresh ? count - g.fresh : count;
              for (int64_t j = 0, tap = src + lane; j < count; ++j, tap += g.tap_pitch) {
                const S weight = kIrregular ? outer.taps.data[t].weight * inner.taps[j].weight : 1;
                const Src* from = rows[t] + (kIrregular ? src + lane + inner.taps[j].offset : tap);
                each<R>([&](auto r) JAXPOOL_LAMBDA {
                  sums[r].add(St::from(from + r * src_pitch, last), weight);
                });
                if (j < stale) continue;
                each<R>([&](auto r) JAXPOOL_LAMBDA {
                  prefetch<St::n * sizeof(Src)>(from + r * src_pitch, g.src_ahead);
                });
              }
            }
            each<R>([&](auto r) JAXPOOL_LAMBDA { sums[r].scale(factors[r], g, lane, last); });
            const auto put = [&](Dst* to) JAXPOOL_LAMBDA {
              each<R>([&](auto r)
                          JAXPOOL_LAMBDA { sums[r].to(to + r * dst_pitch, last, g.dst_ahead); });
            };
            if (copies * outer.places.size == 1) return put(dst + lane);
            for (const int64_t place : outer.places) {
              for (int64_t c = 0; c < copies; ++c) put(dst + lane + place + c * g.copy_pitch);
            }
          });
        }
      }
    }
  }
}

// Merges results with the same sources. A weight that all of a result's sources share becomes
// part of its factor.
List<Inner> alike_results(const Windows& w, int64_t most_copies, bool repeats, Program& program) {
  List<Inner> inners(program);
  List<InnerTap> taps(program);
  for (int64_t i = 0, copies, begin = 0, earlier = 0; i < w.results; i += copies) {
    const Span& span = w.spans[i];
    const int64_t first = span.count ? source_of(w, span, 0) : 0;
    for (copies = 1; copies < most_copies && i + copies < w.results && recurs(w, i, i + copies, 0);)
      ++copies;
    if (repeats && inners.size() && inners.back().copies == copies) {
      Inner& inner = inners.back();
      const int64_t shift = first - earlier;
      if (inner.repeats == 1) inner.shift = shift * w.src_pitch;
      if (shift * w.src_pitch == inner.repeats * inner.shift && recurs(w, begin, i, shift)) {
        ++inner.repeats;
        continue;
      }
    }
    const double shared = span.count && !w.map ? weight_of(w, span, 0) : 1;
    taps.resize_down(0);
    for (int64_t j = 0; j < span.count; ++j)
      taps.add({(source_of(w, span, j) - first) * w.src_pitch, weight_of(w, span, j) / shared});
    inners.add({first * w.src_pitch, i * w.dst_pitch, span.count, copies, 1, 0, taps.keep().data,
                span.factor * shared});
    begin = i, earlier = first;
  }
  return inners;
}

int64_t fresh_taps(const Windows& w) {
  return min(ceil_div(w.shift, w.period), w.spans[w.results / 2].count);
}

// Combines each of `outers` with each result along one more outer axis.
List<Outer> extend(const List<Outer>& outers, const Windows& w, DType dtype, int64_t copies,
                   Program& program) {
  List<Outer> longer(program);
  const List<Inner> inners = alike_results(w, copies, false, program);
  for (const Outer& outer : outers) {
    for (const Inner& inner : inners) {
      List<OuterTap> taps(program);
      List<int64_t> places(program);
      for (const OuterTap& tap : outer.taps) {
        for (int64_t j = 0; j < inner.count; ++j)
          taps.add({shifted(tap.row, inner.taps[j].offset, dtype),
                    tap.weight * inner.taps[j].weight,
                    tap.is_fresh && j >= inner.count - fresh_taps(w)});
      }
      for (const int64_t place : outer.places) {
        for (int64_t c = 0; c < inner.copies; ++c) places.add(place + c * w.dst_pitch);
      }
      longer.add({taps.keep(), places.keep(), outer.src + inner.src, outer.dst + inner.dst,
                  outer.factor * inner.factor});
    }
  }
  return longer;
}

// Whether the sums are few taps of one buffer, stored once, in runs long enough for stretches.cc.
bool are_stretches(const Block& block, const List<Outer>& outers, const List<Inner>& inners) {
  // Sources that need converting gain nothing there.
  if (block.src_type != DType::kF32) return false;
  int64_t taps = 0, lanes = 0;
  for (const Inner& inner : inners) {
    if (inner.copies > 1) return false;
    taps = max(taps, inner.count), lanes += inner.repeats * block.lanes;
  }
  for (const Outer& outer : outers) {
    if (outer.places.size > 1 || outer.taps.size * taps > kMostStretchTaps) return false;
    for (const OuterTap& tap : outer.taps) {
      if (tap.row.buffer != block.src.buffer) return false;
    }
  }
  const int64_t runs =
      outers.size() * inners.size() == 1 && inners.back().repeats == 1 ? block.planes.count : 1;
  return takes_stretches(block) &&
         runs * lanes >= kLeastStretchVectors * width_of(block) * inners.size();
}

List<Stretch> stretches_of(const Block& block, const List<Outer>& outers, const List<Inner>& inners,
                           Program& program) {
  List<Stretch> stretches(program);
  List<int64_t> offsets(program);
  List<double> weights(program);
  for (const Outer& outer : outers) {
    for (const Inner& inner : inners) {
      offsets.resize_down(0), weights.resize_down(0);
      int64_t fresh = 0;
      for (const OuterTap& tap : outer.taps) {
        for (int64_t j = 0; j < inner.count; ++j) {
          fresh |= (tap.is_fresh && j >= inner.count - fresh_taps(block.along)) << offsets.size();
          offsets.add((tap.row.bytes - block.src.bytes) / size_of(block.src_type) +
                      inner.taps[j].offset);
          weights.add(tap.weight * inner.taps[j].weight);
        }
      }
      stretches.add({outer.src + inner.src,
                     outer.dst + inner.dst,
                     block.lanes,
                     {inner.repeats, inner.shift, block.along.dst_pitch},
                     offsets.keep(),
                     keep_numbers(weights.begin(), weights.size(), block, program),
                     outer.factor * inner.factor,
                     fresh});
    }
  }
  return stretches;
}

void add_call(const Block& block, const List<Outer>& outers, const List<Inner>& inners,
              Program& program) {
  const Windows& w = block.along;
  bool irregular = false;
  int64_t rows = 0, count = 0;  // the most outer and inner taps of a result
  for (const Outer& outer : outers) {
    rows = max(rows, outer.taps.size);
    for (const OuterTap& tap : outer.taps) irregular |= tap.weight != 1;
  }
  for (const Inner& inner : inners) {
    count = max(count, inner.count);
    for (int64_t j = 0; j < inner.count; ++j)
      irregular |= inner.taps[j].weight != 1 || inner.taps[j].offset != j * w.step * w.src_pitch;
  }
  assert(rows <= kMostRows && count <= kLongestChain &&
         !(irregular && block.scaling.offsets_sources));
  int64_t streams =
      w.step * w.src_pitch * size_of(block.src_type) >= kBytesAhead / 2 ? fresh_taps(w) : 1;
  for (int d = 0; d < block.outer_axes; ++d) streams *= fresh_taps(block.outer[d]);
  const Frame frame(block, program, streams);
  if (are_stretches(block, outers, inners)) {
    program.note("stretches");
    return plan_stretches(block, frame, stretches_of(block, outers, inners, program), program);
  }
  const Gather arguments{frame,
                         outers.keep(),
                         inners.keep(),
                         frame.src_ahead ? fresh_taps(w) : 0,
                         w.step * w.src_pitch,
                         w.dst_pitch,
                         block.scaling.offsets_sources * block.scaling.offset};
  const auto in_integers = [](auto strip) { return gather<decltype(strip), false, 1>; };
  Run run = irregular ? nullptr : with_byte_strip(block, rows * count, program, in_integers);
  if (!run)
    run = with_strip(block, kMostVectors, [&](auto strip) -> Run {
      using St = decltype(strip);
      // Rounded means have neither weights nor borders, so their taps are always regular.
      constexpr bool kAny = sizeof(typename St::Dst) > 1;
      assert(kAny || !irregular);
      if constexpr (St::U <= kMostNarrowVectors && St::n >= kWidth<typename St::S> &&
                    !kIsFallback) {
        if (block.lanes <= St::n && block.planes.count >= kNarrowPlanes)
          return irregular ? gather<St, kAny, kNarrowPlanes> : gather<St, false, kNarrowPlanes>;
      }
      return irregular ? gather<St, kAny, 1> : gather<St, (kAny && kIsFallback), 1>;
    });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace

void plan_sum_of_arrays(const Block& block, const Place* arrays, int64_t count, Program& program) {
  const Windows& w = block.along;
  const int64_t copies =
      block.lanes >= kPageLanes && block.dst_type == sum_type(block.dst_type) ? 1 : kMostCopies;
  List<OuterTap> taps(program);
  for (int64_t i = 0; i < count; ++i) taps.add({arrays[i], 1, i + 1 == count});
  const Kept<int64_t> places = List<int64_t>::of(0, program).keep();
  auto outers = List<Outer>::of({taps.keep(), places, 0, 0, block.scaling.all}, program);
  for (int d = 0; d < block.outer_axes; ++d)
    outers = extend(outers, block.outer[d], block.src_type, copies, program);

  const int64_t width = width_of(block), lanes = block.lanes;
  const bool is_narrow = lanes < kLeastOwnVectors * width;
  List<Inner> apart(program);
  for (Inner inner : alike_results(w, is_narrow ? w.results : copies, true, program)) {
    if (!is_narrow || inner.shift != lanes || w.dst_pitch != lanes || inner.copies > 1 ||
        block.scaling.lanes || inner.repeats < kLeastRepeats) {
      apart.add(inner);
      continue;
    }
    Block joined = block;
    joined.lanes *= inner.repeats;
    inner.repeats = 1;
    add_call(joined, outers, List<Inner>::of(inner, program), program);
  }
  if (apart.size()) add_call(block, outers, apart, program);
}

// In a long row of narrow strips, the periods between the borders serve as planes.
void plan_gather(const Block& block, Program& program) {
  const auto plan = [](const Block& block, Program& program) {
    plan_sum_of_arrays(block, &block.src, 1, program);
  };
  const Windows& w = block.along;
  const Interior interior(w);
  const int64_t periods = (interior.end - interior.begin) / w.period;
  const bool is_flat = w.period == 1 && w.shift * w.src_pitch == block.lanes;
  const bool is_narrow = block.lanes <= kMostPeriodVectors * width_of(block);
  const bool is_lone = block.planes.count < kNarrowPlanes && periods >= 2 * kLeastRepeats;
  is_narrow && is_lone && !is_flat ? interior.plan_periods(block, plan, program)
                                   : plan(block, program);
}

namespace {

constexpr int64_t kStreamLanes = 256;  // from this many lanes on, each tap is a stream from memory
constexpr int64_t kMostStreams = 16;   // the hardware follows no more than these

bool suits_one_axis(const Profile& p) {
  return p.taps <= (p.lanes < kStreamLanes ? kLongestChain : kMostStreams) &&
         (p.taps <= kMostOverlap + 1 || p.overlap <= kMostOverlap / 2);
}

// Pooling several axes in one step saves a trip through a buffer, but adds up the product of their
// taps. That pays up to these products, for windows that overlap and for those that hardly do.
constexpr int64_t kMostOverlappingTaps = 9, kMostDisjointTaps = 16;
constexpr int64_t kMostFusedBorders = 2;  // going backward, each cell of a border can add a tap

bool fuses(const StepShape& step) {
  if (step.lanes < step.width) return false;
  double taps = 1;
  bool overlaps = false, shares = false;
  for (const AxisShape* axis = step.axes; axis < step.axes + step.rank; ++axis) {
    if (axis->border_cells > kMostFusedBorders) return false;
    taps *= axis->taps;
    overlaps |= axis->window && axis->overlap > 2;
    shares |= axis->overlap > 1;
  }
  // If no source is read twice and strips are two vectors wide, fusing pays up to a whole chain.
  if (!shares && step.lanes >= 2 * step.width) return taps <= kLongestChain;
  return taps <= (overlaps ? kMostOverlappingTaps : kMostDisjointTaps);
}

// Sums in integers are so cheap that three times the taps still beat a buffer of floats.
constexpr int64_t kMostFusedIntegerTaps = 3 * kMostOverlappingTaps;
constexpr int64_t kMostIntegerWindow = 8;  // longer windows gain more from sharing their sums
// Results that meet padding are summed in floats. A row needs this many vectors to repay each one.
constexpr int64_t kVectorsPerPad = 4;

// Integer sums need a whole vector of bytes: of channels, or at stride 1 of a row.
bool takes_rounded_means(const StepShape& step) {
  if (!step.rounds) return false;
  int64_t taps = 1;
  double overlap = 1;
  for (const AxisShape* axis = step.axes; axis < step.axes + step.rank; ++axis) {
    if (!axis->is_plain || !axis->window || axis->window > kMostIntegerWindow) return false;
    taps *= axis->window, overlap *= static_cast<double>(axis->window) / axis->stride;
  }
  const AxisShape& row = step.axes[step.rank - 1];
  const int64_t padding = max(row.windows + (row.window - 1) * row.dilation - row.cells, 2);
  const int64_t bytes = JAXPOOL_VECTOR_BYTES;
  return taps <= kMostFusedIntegerTaps && overlap <= kMostOverlappingTaps &&
         (step.lanes >= bytes ||
          (row.stride == 1 && row.cells * step.lanes >= kVectorsPerPad * padding * bytes));
}

}  // namespace

extern const Kernel kGather{"gather", suits_one_axis, plan_gather};
extern const Kernel kFusedGather{"fused gather", [](const Profile& p) { return p.outer_axes > 0; },
                                 plan_gather, fuses};
// Halving stands above this row, and may take the same blocks, since its integers need no offset.
extern const Kernel kByteGather{"byte gather",
                                [](const Profile& p) { return p.scaling.offsets_sources; },
                                plan_gather, nullptr, takes_rounded_means};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
