// Short windows of any kind, along up to three axes. Vectors run along the lanes, and each result
// is summed in registers.

#include "cpu/kernels/support/byte_strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// Where each copy of a result is a page or more, even a few are too many streams, and only rounding
// to half precision costs more.
constexpr int64_t kPageLanes = 1024;
constexpr int64_t kMostVectors = 8, kMostRows = 2 * kLongestChain;
// Narrow strips go in groups that fit the registers.
constexpr int kNarrowPlanes = 4, kMostNarrowVectors = JAXPOOL_VECTOR_BYTES > 32 ? 4 : 3;
constexpr int64_t kMostPeriodVectors = 3;  // wider ones stream better one at a time
constexpr int64_t kLeastOwnVectors = 8;    // shorter lanes join their neighbours, if they can
constexpr int64_t kLeastRepeats = 4;       // that repay a call of their own

struct Term {
  int64_t offset;  // from the first of its cell
  double weight;
};

// Neighbouring results of the innermost axis that are alike: `repeats` sums, `shift` apart, each of
// which is stored `copies` times.
struct Cell {
  int64_t src, dst, count, copies, repeats, shift;
  const Term* terms;  // `count` of them
  double factor;
};

// A result of the outer axes: the rows that it adds up, and those that it is stored to.
struct Tap {
  Place row;
  double weight;
  int64_t is_fresh;  // whether no earlier result has read it
};
struct Line {
  Kept<Tap> taps;
  Kept<int64_t> places;
  int64_t src, dst;
  double factor;
};

struct Gather : Frame {
  Kept<Line> lines;
  Kept<Cell> cells;
  int64_t fresh;  // the last taps of a cell, which are worth prefetching
  int64_t tap_pitch, copy_pitch;
  int64_t centre;  // which is subtracted from each 8-bit source
};

// R planes go together, so that a narrow strip has enough to do for its loops. Taps are irregular
// if they are weighted, or not evenly spaced.
template <class St, bool kIrregular, int R>
void gather(const void* arguments, Buffers buffers) {
  using Src = typename St::Src;
  using Dst = typename St::Dst;
  using S = typename St::S;
  const Gather g = *static_cast<const Gather*>(arguments);
  const int64_t last = St::last_of(g.lanes);
  const int64_t src_pitch = g.planes.src_pitch, dst_pitch = g.planes.dst_pitch;
  for (const Line& line : g.lines) {
    const Src* rows[kMostRows];
    const int64_t row_count = line.taps.size;
    for (int64_t t = 0; t < row_count; ++t) rows[t] = at<Src>(buffers, line.taps.data[t].row);
    for (int64_t next = 0; next < g.planes.count; next += R) {
      const int64_t plane = min(next, g.planes.count - R);
      for (const Cell& cell : g.cells) {
        S factors[R];
        unroll<R>([&](auto r) JAXPOOL_LAMBDA {
          factors[r] = g.of_plane<S>(plane + r) * S(line.factor * cell.factor);
        });
        const int64_t count = cell.count, copies = cell.copies;
        int64_t src = plane * src_pitch + line.src + cell.src;
        Dst* dst = g.dst_of<Dst>(buffers, plane) + line.dst + cell.dst;
        for (int64_t i = cell.repeats; i > 0;
             --i, src += cell.shift, dst += copies * g.copy_pitch) {
          St::cover(R > 1 ? 0 : g.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
            St sums[R] = {};
            if constexpr (sizeof(Src) == 1)
              unroll<R>([&](auto r)
                            JAXPOOL_LAMBDA { sums[r].fill(-g.centre * row_count * count); });
            for (int64_t t = 0; t < row_count; ++t) {
              const int64_t stale = line.taps.data[t].is_fresh ? count - g.fresh : count;
              for (int64_t j = 0, tap = src + lane; j < count; ++j, tap += g.tap_pitch) {
                const S weight = kIrregular ? line.taps.data[t].weight * cell.terms[j].weight : 1;
                const Src* from = rows[t] + (kIrregular ? src + lane + cell.terms[j].offset : tap);
                unroll<R>([&](auto r) JAXPOOL_LAMBDA {
                  sums[r].add(St::from(from + r * src_pitch, last), weight);
                });
                if (j < stale) continue;
                unroll<R>([&](auto r) JAXPOOL_LAMBDA {
                  prefetch<St::n * sizeof(Src)>(from + r * src_pitch, g.src_ahead);
                });
              }
            }
            unroll<R>([&](auto r) JAXPOOL_LAMBDA { sums[r].scale(factors[r], g, lane, last); });
            const auto put = [&](Dst* to) JAXPOOL_LAMBDA {
              unroll<R>([&](auto r)
                            JAXPOOL_LAMBDA { sums[r].to(to + r * dst_pitch, last, g.dst_ahead); });
            };
            if (copies * line.places.size == 1) return put(dst + lane);
            for (const int64_t place : line.places) {
              for (int64_t c = 0; c < copies; ++c) put(dst + lane + place + c * g.copy_pitch);
            }
          });
        }
      }
    }
  }
}

// Merges results with the same sources. A weight that a cell's sources share joins its factor.
List<Cell> cells_of(const Windows& w, int64_t most_copies, bool repeats, Program& program) {
  List<Cell> cells(program);
  List<Term> terms(program);
  for (int64_t i = 0, copies, begin = 0, earlier = 0; i < w.results; i += copies) {
    const Span& span = w.spans[i];
    const int64_t first = span.count ? source_of(w, span, 0) : 0;
    for (copies = 1; copies < most_copies && i + copies < w.results && recurs(w, i, i + copies, 0);)
      ++copies;
    if (repeats && cells.size() && cells.back().copies == copies) {
      Cell& cell = cells.back();
      const int64_t shift = first - earlier;
      if (cell.repeats == 1) cell.shift = shift * w.src_pitch;
      if (shift * w.src_pitch == cell.repeats * cell.shift && recurs(w, begin, i, shift)) {
        ++cell.repeats;
        continue;
      }
    }
    const double shared = span.count && !w.map ? weight_of(w, span, 0) : 1;
    terms.resize_down(0);
    for (int64_t j = 0; j < span.count; ++j)
      terms.add({(source_of(w, span, j) - first) * w.src_pitch, weight_of(w, span, j) / shared});
    cells.add({first * w.src_pitch, i * w.dst_pitch, span.count, copies, 1, 0, terms.keep().data,
               span.factor * shared});
    begin = i, earlier = first;
  }
  return cells;
}

int64_t fresh_taps(const Windows& w) {
  return min(ceil_div(w.shift, w.period), w.spans[w.results / 2].count);
}

// Each of `lines` with each result along one more axis.
List<Line> extend(const List<Line>& lines, const Windows& w, DType dtype, int64_t copies,
                  Program& program) {
  List<Line> longer(program);
  const List<Cell> cells = cells_of(w, copies, false, program);
  for (const Line& line : lines) {
    for (const Cell& cell : cells) {
      List<Tap> taps(program);
      List<int64_t> places(program);
      for (const Tap& tap : line.taps) {
        for (int64_t j = 0; j < cell.count; ++j)
          taps.add({shifted(tap.row, cell.terms[j].offset, dtype),
                    tap.weight * cell.terms[j].weight,
                    tap.is_fresh && j >= cell.count - fresh_taps(w)});
      }
      for (const int64_t place : line.places) {
        for (int64_t c = 0; c < cell.copies; ++c) places.add(place + c * w.dst_pitch);
      }
      longer.add({taps.keep(), places.keep(), line.src + cell.src, line.dst + cell.dst,
                  line.factor * cell.factor});
    }
  }
  return longer;
}

void add_call(const Block& block, const List<Line>& lines, const List<Cell>& cells,
              Program& program) {
  const Windows& w = block.along;
  bool irregular = false;
  int64_t rows = 0, count = 0;  // the most
  for (const Line& line : lines) {
    rows = max(rows, line.taps.size);
    for (const Tap& tap : line.taps) irregular |= tap.weight != 1;
  }
  for (const Cell& cell : cells) {
    count = max(count, cell.count);
    for (int64_t j = 0; j < cell.count; ++j)
      irregular |= cell.terms[j].weight != 1 || cell.terms[j].offset != j * w.step * w.src_pitch;
  }
  assert(rows <= kMostRows && count <= kLongestChain && !(irregular && block.scaling.centres));
  int64_t streams =
      w.step * w.src_pitch * size_of(block.src_type) >= kBytesAhead / 2 ? fresh_taps(w) : 1;
  for (int d = 0; d < block.outer_axes; ++d) streams *= fresh_taps(block.outer[d]);
  const Frame frame(block, program, streams);
  const Gather arguments{frame,
                         lines.keep(),
                         cells.keep(),
                         frame.src_ahead ? fresh_taps(w) : 0,
                         w.step * w.src_pitch,
                         w.dst_pitch,
                         block.scaling.centres * block.scaling.offset};
  const auto in_integers = [](auto strip) { return gather<decltype(strip), false, 1>; };
  Run run = irregular ? nullptr : with_byte_strip(block, rows * count, program, in_integers);
  if (!run)
    run = with_strip(block, kMostVectors, [&](auto strip) -> Run {
      using St = decltype(strip);
      if constexpr (St::U <= kMostNarrowVectors && St::n >= kWidth<typename St::S> &&
                    !kIsFallback) {
        if (block.lanes <= St::n && block.planes.count >= kNarrowPlanes)
          return irregular ? gather<St, true, kNarrowPlanes> : gather<St, false, kNarrowPlanes>;
      }
      return irregular ? gather<St, true, 1> : gather<St, kIsFallback, 1>;
    });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace

void plan_sum_of_arrays(const Block& block, const Place* arrays, int64_t count, Program& program) {
  const Windows& w = block.along;
  const int64_t copies =
      block.lanes >= kPageLanes && block.dst_type == sum_type(block.dst_type) ? 1 : kMostCopies;
  List<Tap> taps(program);
  for (int64_t i = 0; i < count; ++i) taps.add({arrays[i], 1, i + 1 == count});
  const Kept<int64_t> places = List<int64_t>::of(0, program).keep();
  auto lines = List<Line>::of({taps.keep(), places, 0, 0, block.scaling.all}, program);
  for (int d = 0; d < block.outer_axes; ++d)
    lines = extend(lines, block.outer[d], block.src_type, copies, program);

  const int64_t width = width_of(block), lanes = block.lanes;
  const bool is_narrow = lanes < kLeastOwnVectors * width;
  List<Cell> apart(program);
  for (Cell cell : cells_of(w, is_narrow ? w.results : copies, true, program)) {
    if (!is_narrow || cell.shift != lanes || w.dst_pitch != lanes || cell.copies > 1 ||
        block.scaling.lanes || cell.repeats < kLeastRepeats) {
      apart.add(cell);
      continue;
    }
    Block joined = block;
    joined.lanes *= cell.repeats;
    cell.repeats = 1;
    add_call(joined, lines, List<Cell>::of(cell, program), program);
  }
  if (apart.size()) add_call(block, lines, apart, program);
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

}  // namespace jaxpool::cpu::JAXPOOL_ISA
