// The prologue and the epilogue of a weighted mean. They apply its factors to a tile on its way
// into a buffer and out of one, so that the factors cost no pass through memory.

#include <fenv.h>

#include "cpu/kernels/support/blocks.h"
#include "cpu/kernels/support/frame.h"
#include "cpu/kernels/support/types.h"
#include "cpu/simd/memory.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// A vector that spans several cells of a few lanes each. `picks` spreads their factors over it.
struct MixedVector {
  int64_t lane, cell;
  const void* picks;
};

struct Weigh {
  Place src, dst;
  int64_t factors, cells, lanes;
  Kept<Weighing::RowStart> rows;
  Kept<MixedVector> vectors;
  int64_t ahead;  // the bytes to prefetch ahead in the operand or the result
};

template <class Src, class Dst, bool kDivides>
void weigh(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  constexpr int W = kWidth<S>;
  const Weigh w = *static_cast<const Weigh*>(arguments);
  const S fill = kDivides && w.factors == kResultFactors ? *at<S>(buffers, {kFill, 0}) : 0;
  const S scale = *at<S>(buffers, {kFactorScale, 0});
  const auto cover = [](int64_t count, auto f) JAXPOOL_LAMBDA {
    for (int64_t i = 0; i < count - W; i += W) f(i);
    f(count - W);
  };
  // A number that underflows in the epilogue is a result itself, so the job need not start again.
  const bool forgives_underflow = w.factors == kResultFactors && !fetestexcept(FE_UNDERFLOW);
  for (const Weighing::RowStart& row : w.rows) {
    const Src* const src = at<Src>(buffers, w.src) + row.src;
    Dst* const dst = at<Dst>(buffers, w.dst) + row.dst;
    const S* const factors = at<S>(buffers, {w.factors, 0}) + row.factor;
    const auto apply = [&](auto n, int64_t i, auto factor) JAXPOOL_LAMBDA {
      using V = decltype(factor);
      // A total that has overflowed must do so again here, or the job would not learn of it.
      const S most = sizeof(S) == 4 ? __FLT_MAX__ : __DBL_MAX__;
      const V bounded =
          kDivides ? (factor >= -most && factor <= most ? factor : most - V{}) : factor;
      const V x = load<n>(src + i), scaled = bounded * scale;
      store<n>(dst + i, factor != 0 ? (kDivides ? x / scaled : x * scaled) : fill - V{});
      w.factors == kOperandFactors ? prefetch(src + i, w.ahead) : prefetch(dst + i, w.ahead);
    };
    if (w.lanes >= W) {
      for (int64_t c = 0; c < w.cells; ++c) {
        const Reg<S> factor = factors[c] - Reg<S>{};
        cover(w.lanes,
              [&](int64_t i) JAXPOOL_LAMBDA { apply(Constant<W>{}, c * w.lanes + i, factor); });
      }
    } else if (w.cells < W) {
      for (int64_t c = 0, i = 0; c < w.cells; ++c) {
        while (i < (c + 1) * w.lanes) apply(Constant<1>{}, i++, factors[c] - Reg<S, 1>{});
      }
    } else if (w.lanes == 1) {
      cover(w.cells, [&](int64_t i) JAXPOOL_LAMBDA {
        apply(Constant<W>{}, i, load<W>(factors + i));
        prefetch(factors + i, kBytesAhead);
      });
    } else {
      for (const MixedVector& vector : w.vectors) {
        const Picks words = load_bytes<Picks>(factors + vector.cell);
        apply(Constant<W>{}, vector.lane, (Reg<S>)pick(words, load_bytes<Picks>(vector.picks)));
      }
    }
  }
  if (forgives_underflow && fetestexcept(FE_UNDERFLOW)) feclearexcept(FE_UNDERFLOW);
}

}  // namespace

void plan_weigh(const Weighing& w, Program& program) {
  assert(!is_byte(w.src_type) && !is_byte(w.dst_type) && w.row_count > 0);
  program.note("weigh");
  const int64_t width = JAXPOOL_VECTOR_BYTES / size_of(sum_type(w.src_type));
  const int64_t length = w.cells * w.lanes, words = kWords / width;
  List<MixedVector> vectors(program);
  for (int64_t next = 0; w.lanes > 1 && w.lanes < width && w.cells >= width && next < length;
       next += width) {
    const int64_t lane = min(next, length - width), cell = min(lane / w.lanes, w.cells - width);
    int32_t picks[kWords];
    for (int i = 0; i < kWords; ++i)
      picks[i] = ((lane + i / words) / w.lanes - cell) * words + i % words;
    vectors.add({lane, cell, program.keep(picks, sizeof picks)});
  }
  const auto* rows =
      static_cast<const Weighing::RowStart*>(program.keep(w.rows, w.row_count * sizeof *w.rows));
  // Short rows may lie apart, so they prefetch a later row rather than what follows them.
  const bool reads = w.factors == kOperandFactors;
  const int64_t size = size_of(reads ? w.src_type : w.dst_type);
  const Weighing::RowStart& later =
      rows[min(ceil_div(2 * kBytesAhead, length * size), w.row_count - 1)];
  const int64_t ahead =
      length * size < 2 * kBytesAhead ? (reads ? later.src : later.dst) * size : 0;
  const Weigh arguments{w.src,          w.dst,
                        w.factors,      w.cells,
                        w.lanes,        {rows, w.row_count},
                        vectors.keep(), max(ahead, 2 * kBytesAhead)};
  const Run run = with_types(w, [&](auto src, auto dst) -> Run {
    using Src = decltype(src);
    using Dst = decltype(dst);
    if constexpr (sizeof(Src) > 1 && sizeof(Dst) > 1)
      return w.divides ? weigh<Src, Dst, true> : weigh<Src, Dst, false>;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
