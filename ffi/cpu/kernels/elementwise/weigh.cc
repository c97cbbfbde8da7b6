// Applies weights to a tile on its way in or out, so that they cost no pass through memory.

#include "cpu/kernels/support/planning.h"
#include "cpu/simd/memory.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// A vector of a row whose cells have a few lanes each, and where its weights lie.
struct Column {
  int64_t lane, cell;
  const void* picks;
};

struct Weigh {
  Place src, dst;
  int64_t weights, cells, lanes;
  Kept<Weighing::Row> rows;
  Kept<Column> columns;
  int64_t ahead;  // in the operand or the result
};

template <class Src, class Dst, bool kDivides>
void weigh(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  constexpr int W = kWidth<S>;
  const Weigh w = *static_cast<const Weigh*>(arguments);
  const S fill = kDivides && w.weights == kAfter ? *at<S>(buffers, {kFill, 0}) : 0;
  const S scale = *at<S>(buffers, {kWeightScale, 0});
  const auto cover = [](int64_t count, auto f) JAXPOOL_LAMBDA {
    for (int64_t i = 0; i < count - W; i += W) f(i);
    f(count - W);
  };
  for (const Weighing::Row& row : w.rows) {
    const Src* const src = at<Src>(buffers, w.src) + row.src;
    Dst* const dst = at<Dst>(buffers, w.dst) + row.dst;
    const S* const weights = at<S>(buffers, {w.weights, 0}) + row.weight;
    const auto apply = [&](auto n, int64_t i, auto weight) JAXPOOL_LAMBDA {
      using V = decltype(weight);
      // A total that has overflowed must do so again here, or the job would not learn of it.
      const S most = sizeof(S) == 4 ? __FLT_MAX__ : __DBL_MAX__;
      const V bounded =
          kDivides ? (weight >= -most && weight <= most ? weight : most - V{}) : weight;
      const V x = load<n>(src + i), scaled = bounded * scale;
      store<n>(dst + i, weight != 0 ? (kDivides ? x / scaled : x * scaled) : fill - V{});
      w.weights == kBefore ? prefetch(src + i, w.ahead) : prefetch(dst + i, w.ahead);
    };
    if (w.lanes >= W) {
      for (int64_t c = 0; c < w.cells; ++c) {
        const Reg<S> weight = weights[c] - Reg<S>{};
        cover(w.lanes,
              [&](int64_t i) JAXPOOL_LAMBDA { apply(Constant<W>{}, c * w.lanes + i, weight); });
      }
    } else if (w.cells < W) {
      for (int64_t c = 0, i = 0; c < w.cells; ++c) {
        while (i < (c + 1) * w.lanes) apply(Constant<1>{}, i++, weights[c] - Reg<S, 1>{});
      }
    } else if (w.lanes == 1) {
      cover(w.cells, [&](int64_t i) JAXPOOL_LAMBDA {
        apply(Constant<W>{}, i, load<W>(weights + i));
        prefetch(weights + i, kBytesAhead);
      });
    } else {
      for (const Column& column : w.columns) {
        const Picks words = load_bytes<Picks>(weights + column.cell);
        apply(Constant<W>{}, column.lane, (Reg<S>)pick(words, load_bytes<Picks>(column.picks)));
      }
    }
  }
}

}  // namespace

void plan_weigh(const Weighing& w, Program& program) {
  assert(!is_byte(w.src_type) && !is_byte(w.dst_type) && w.row_count > 0);
  program.note("weigh");
  const int64_t width = JAXPOOL_VECTOR_BYTES / size_of(sum_type(w.src_type));
  const int64_t length = w.cells * w.lanes, words = kWords / width;
  List<Column> columns(program);
  for (int64_t next = 0; w.lanes > 1 && w.lanes < width && w.cells >= width && next < length;
       next += width) {
    const int64_t lane = min(next, length - width), cell = min(lane / w.lanes, w.cells - width);
    int32_t picks[kWords];
    for (int i = 0; i < kWords; ++i)
      picks[i] = ((lane + i / words) / w.lanes - cell) * words + i % words;
    columns.add({lane, cell, program.keep(picks, sizeof picks)});
  }
  const auto* rows =
      static_cast<const Weighing::Row*>(program.keep(w.rows, w.row_count * sizeof *w.rows));
  // Short rows that lie apart fetch a later row.
  const bool reads = w.weights == kBefore;
  const int64_t size = size_of(reads ? w.src_type : w.dst_type);
  const Weighing::Row& later = rows[min(ceil_div(2 * kBytesAhead, length * size), w.row_count - 1)];
  const int64_t ahead =
      length * size < 2 * kBytesAhead ? (reads ? later.src : later.dst) * size : 0;
  const Weigh arguments{w.src,          w.dst,
                        w.weights,      w.cells,
                        w.lanes,        {rows, w.row_count},
                        columns.keep(), max(ahead, 2 * kBytesAhead)};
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
