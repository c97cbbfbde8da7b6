// Strides of 2, 4 or 8 with one lane: the commonest poolings, channels first. Vectors run along the
// row, and are halved or doubled in registers. It also takes outer axes whose windows tile them.

#include "cpu/kernels/few_lanes/halve.h"

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/interior.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kLeastVectors = 6;  // a shorter row does not repay the calls for its borders

template <class Src, class Dst, int K>
struct Halver {
  using S = Sum<Src>;
  using V = Reg<S>;
  static constexpr int W = kWidth<S>;
  using Means = Strip<Src, Dst, W, 1>;
  using Cells = Strip<Src, Dst, W, K, 2>;

  JAXPOOL_INLINE static void forward(const Halve& h, const Src* src, Dst* dst, S factor) {
    const auto row = [&](int64_t tap) JAXPOOL_LAMBDA {
      prefetch<K * W * sizeof(Src)>(src + tap, h.src_ahead);
      return Cells::from(src + tap, (K - 2) * W);
    };
    Cells cells = row(0);
    for (int64_t t = 1; t < h.taps.size; ++t) cells.add(row(h.taps.data[t]));
    Means means;
    if (K == 2 && h.has_odd_tap) {
      Cells odd = Cells::from(src + h.odd_tap, 0);
      odd.add(cells);
      means.v[0] = Cells::kSplit ? cells.v[0] + odd.v[1]
                                 : sum_pairs(cells.v[0], cells.v[1], odd.v[0], odd.v[1]);
    } else {
      means.v[0] = sum_cells<K, Cells::kSplit>(cells.v);
    }
    h.finish<Src, Dst, 1>(means.v, [&](int) JAXPOOL_LAMBDA { return factor; });
    means.to(dst, 0, h.dst_ahead);
  }

  template <int kCount>
  JAXPOOL_INLINE static void repeat(V even, V odd, Dst* to) {
    if constexpr (kCount == 2) {
      store_split(to, even, odd);
    } else {
      const V low = shuffle<Zip<0>>(even, even), high = shuffle<Zip<1>>(even, even);
      repeat<kCount / 2>(low, low, to), repeat<kCount / 2>(high, high, to + kCount / 2 * W);
    }
  }

  JAXPOOL_INLINE static void backward(const Halve& h, const Src* src, Dst* dst, S factor) {
    V odd = load<W>(src);
    for (int64_t t = 1; t < h.taps.size; ++t) odd += load<W>(src + h.taps.data[t]);
    const V even = K == 2 && h.has_odd_tap ? odd + load<W>(src + h.odd_tap) : odd;
    prefetch(src, h.src_ahead);
    int64_t p = 0;
    do {
      prefetch<K * W * sizeof(Dst)>(dst + h.places.data[p], h.dst_ahead);
      repeat<K>(even * factor, odd * factor, dst + h.places.data[p]);
    } while (++p < h.places.size);
  }

  template <bool kBackward>
  static void run(const void* arguments, Buffers buffers) {
    const Halve h = *static_cast<const Halve*>(arguments);
    h.each_row<Src, Dst>(buffers, [&](const Src* src, Dst* dst, S factor) JAXPOOL_LAMBDA {
      Means::cover(h.strides, [&](int64_t i) JAXPOOL_LAMBDA {
        kBackward ? backward(h, src + i, dst + K * i, factor)
                  : forward(h, src + K * i, dst + i, factor);
      });
    });
  }
};

// Whether the results are whole periods, whose windows follow one another.
bool is_tiled(const Windows& w) {
  const int64_t count = w.spans->count;
  bool tiled = w.results % w.period == 0 && w.step == 1 && !w.weights && !w.map && count == w.shift;
  for (int64_t i = 0; tiled && i < w.results; ++i) tiled = recurs(w, 0, i, i / w.period * w.shift);
  return tiled && w.spans->first == 0;
}

// The interior, trimmed so that going backward each stride of results starts where a window does.
Interior interior_of(const Windows& w) {
  Interior interior(w);
  const Span* spans = w.spans;
  const auto end = [&](int64_t i) { return spans[i].first + spans[i].count; };
  const int64_t limit = interior.end;
  while (interior.begin + w.period <= limit &&
         end(interior.begin) != end(interior.begin + w.period - 1))
    ++interior.begin;
  interior.end -= (interior.end - interior.begin) % w.period;
  return interior;
}

bool has_tiled_outer_axes(const Block& block) {
  for (int d = 0; d < block.outer_axes; ++d) {
    if (!is_tiled(block.outer[d]) || (!block.along.grid.backward && block.outer[d].period > 1))
      return false;
  }
  return true;
}

// The integer form of the kernel for this block, or null if there is none.
Run in_integers(const Block& block) {
  const Run run = byte_halver(block);
  return run && is_tiled(block.along) && has_tiled_outer_axes(block) ? run : nullptr;
}

bool can_halve(const Block& block) {
  if (in_integers(block)) return true;
  const Windows& w = block.along;
  const int64_t stride = w.grid.stride, window = w.grid.window;
  if (block.lanes != 1 || w.map || w.src_pitch != 1 || w.dst_pitch != 1 || block.scaling.lanes ||
      stride < 2 || kMostHalvedWindow % stride || w.grid.dilation != 1 || window < stride ||
      window > 4 * stride || (stride > 2 && window % stride) ||
      (block.outer_axes && !is_tiled(w)) || !has_tiled_outer_axes(block)) {
    return false;
  }
  const Interior interior = interior_of(w);
  const int64_t results = interior.end - interior.begin;
  if (results / w.period < (results < w.results ? kLeastVectors : 1) * width_of(block))
    return false;
  // In a very short row, the "interior" may be windows that are all cut off or weighted alike.
  const Span &first = w.spans[interior.begin], &last = w.spans[interior.begin + w.period - 1];
  for (int64_t j = 0; w.weights && j < first.count; ++j) {
    if (w.weights[first.first + j] != w.weights[first.first]) return false;
  }
  return w.grid.backward ? first.count == ceil_div(window, stride) && last.count == window / stride
                         : first.count == window;
}

void plan_halve(const Block& block, Program& program) {
  const Windows& w = block.along;
  const int64_t stride = w.grid.stride, window = w.grid.window;
  const bool backward = w.grid.backward;
  const Interior interior = interior_of(w);
  const Span& span = w.spans[interior.begin + w.period - 1];
  Block inner = part_of(block, interior.begin, interior.end);
  inner.src = shifted(inner.src, span.first, block.src_type);
  double factor = block.scaling.all * span.factor * (w.weights ? w.weights[span.first] : 1);

  List<int64_t> taps(program), places(program);
  for (int64_t j = 0; j < window / stride; ++j) taps.add(backward ? j : j * stride);
  places.add(0);
  Loop loops[kMostFusedAxes - 1] = {{1, 0, 0}, {1, 0, 0}};
  for (int d = block.outer_axes; d-- > 0;) {
    const Windows& o = block.outer[d];
    for (int64_t i = 0, more = taps.size() * (o.shift - 1); i < more; ++i)
      taps.add(taps.begin()[i] + o.src_pitch);
    for (int64_t i = 0, more = places.size() * (o.period - 1); i < more; ++i)
      places.add(places.begin()[i] + o.dst_pitch);
    loops[block.outer_axes - 1 - d] = {o.results / o.period, o.shift * o.src_pitch,
                                       o.period * o.dst_pitch};
    factor *= o.spans->factor;
  }
  assert(can_halve(block) && (backward || places.size() == 1));
  if (!block.outer_axes && !block.scaling.planes) loops[0] = inner.planes, inner.planes = {1, 0, 0};
  const Halve arguments{{inner, program},
                        loops[1],
                        loops[0],
                        taps.keep(),
                        places.keep(),
                        inner.along.results / w.period,
                        window % stride,
                        backward ? -1 : window - 2,
                        factor};
  const Run run = with_types(block, [&](auto src, auto dst) {
    const auto at_stride = [&](auto k) {
      using H = Halver<decltype(src), decltype(dst), k>;
      if constexpr (sizeof(src) == 1 || sizeof(dst) == 1)
        return Run{H::template run<false>};
      else
        return backward ? H::template run<true> : H::template run<false>;
    };
    return stride == 2   ? at_stride(Constant<2>{})
           : stride == 4 ? at_stride(Constant<4>{})
                         : at_stride(Constant<8>{});
  });
  const Run integers = in_integers(block);
  if (integers) program.note("halve bytes");
  program.add(integers ? integers : run, &arguments, sizeof arguments);
  interior.plan_borders(block, plan_block, program);
}

constexpr int64_t kMostFusedRows = 16;  // the outer axes may add up this many rows for each result

bool fuses(const StepShape& step) {
  if (step.lanes >= step.width) return false;
  int64_t rows = 1;
  for (int d = 0; d < step.rank; ++d) {
    if (!step.axes[d].is_tiled || step.axes[d].window > kMostHalvedWindow) return false;
    if (d + 1 < step.rank) rows *= step.axes[d].window;
  }
  const AxisShape& row = step.axes[step.rank - 1];
  const bool in_floats =
      step.lanes == 1 && kMostHalvedWindow % row.window == 0 && row.windows >= step.width;
  const bool in_integers = is_byte(step.operand_type) && row.window == 2 &&
                           step.lanes <= kMostHalvedBytes &&
                           2 * step.lanes * row.windows >= kLeastHalvedRow &&
                           (!step.rounds || kMostFusedRows % rows == 0);
  return rows <= kMostFusedRows && (in_floats || in_integers);
}

}  // namespace

extern const Kernel kHalve{"halve", [](const Profile& p) { return can_halve(p); }, plan_halve,
                           fuses};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
