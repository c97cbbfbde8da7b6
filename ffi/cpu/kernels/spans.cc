// Goes through a table span by span, for windows too irregular or too small to make long sweeps.

#include "cpu/kernels/strip.h"
#include "cpu/kernels/sweep.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class Src, class Dst>
struct Spans {
  using S = Sum<Src>;

  // One strip of lanes, for every span. Without kRows there is one source row and one result row.
  template <class St, bool kWeighted, bool kRows>
  __attribute__((noinline)) static void pass(const Block& block, const Table& table, int64_t lane) {
    using Line = Sums<Src, St>;
    const Rows rows = block.rows;
    const Loop planes = block.planes;
    const Factors<S> by(block.scaling);
    const int64_t src_pitch = block.src_pitch, dst_pitch = block.dst_pitch, step = table.step;
    const double* const weights = table.weights;
    const Span *const spans = table.spans, *const end = spans + table.size;
    Pacer pacer(block.prefetching.next_tile);
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      const Src* src = static_cast<const Src*>(block.src) + plane * planes.src_pitch + lane;
      Dst* dst = static_cast<Dst*>(block.dst) + plane * planes.dst_pitch + lane;
      const S factor = by.of_plane(plane);
      const Line factors = by.lanes ? Line::from(by.lanes + lane) * factor : Line::filled(factor);
      for (const Span* span = spans; span < end; ++span) {
        const int64_t first = span->first, count = span->count, copies = span->copies;
        Line sums{};
        for (int64_t r = 0; r < (kRows ? rows.sources : 1); ++r) {
          const Src* row = src + (kRows ? rows.src[r] : 0);
          for (int64_t j = first, left = count; left > 0; --left, j += step) {
            const Line x = Line::from(row + j * src_pitch);
            sums += !kWeighted
                        ? x
                        : x * S(kRows ? rows.weights[r] * (weights ? weights[j] : 1) : weights[j]);
          }
        }
        sums = sums.scaled(factors * S(span->factor), std::is_floating_point_v<Dst> && by.divides);
        pacer.did(St::U * (count + copies));
        for (int64_t r = 0; r < (kRows ? rows.results : 1); ++r) {
          Dst* to = dst + (kRows ? rows.dst[r] : 0) + span->place * dst_pitch;
          for (int64_t c = 0; c < copies; ++c) sums.to(to + c * dst_pitch);
        }
      }
    }
  }

  static void run(const Block& block, const Table& table) {
    const Rows& rows = block.rows;
    bool weighted = table.weights;
    for (int64_t r = 0; r < rows.sources; ++r) weighted |= rows.weights[r] != 1;
    const bool has_rows = rows.sources != 1 || rows.results != 1 || rows.weights[0] != 1;
    along_lanes<S>(block.lanes, [&](auto strip, int64_t lane) JAXPOOL_LAMBDA {
      using St = decltype(strip);
      if (has_rows && (weighted || St::U == 1)) return pass<St, true, true>(block, table, lane);
      if (has_rows) return pass<St, St::U == 1, true>(block, table, lane);
      weighted ? pass<St, true, false>(block, table, lane)
               : pass<St, false, false>(block, table, lane);
    });
  }
};

}  // namespace

void sum_spans(const Block& block, const Table& table) { with_types<Spans>(block, table); }

}  // namespace jaxpool::cpu::JAXPOOL_ISA
