// Short windows at strides of 2 to 4 with one lane. Vectors run along the row. Going forward, the
// cells of each stride are added up across lanes, and going backward they are interleaved.

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// Three vectors hold the cells of one phase at stride 3 in different lanes, since 3 is odd. So two
// blends and one permutation gather a phase, or the reverse scatter it.
constexpr int third_at(int lane, int phase, int n) {  // the cell of that phase in that lane
  while (lane % 3 != phase) lane += n;
  return lane;
}
template <int kPhase, int kVector>
struct BlendVector {
  static constexpr int at(int i, int n, int) {
    return i + n * (third_at(i, kPhase, n) / n == kVector);
  }
};
template <int kPhase, int kVector>
struct BlendPhase {
  static constexpr int at(int i, int n, int) { return i + n * ((kVector * n + i) % 3 == kPhase); }
};
template <int kPhase>
struct GatherThird {
  static constexpr int at(int i, int n, int) { return (3 * i + kPhase) % n; }
};
template <int kPhase>
struct ScatterThird {
  static constexpr int at(int i, int n, int) { return third_at(i, kPhase, n) / 3; }
};

// Going backward, the sources [first, end) of result i.
JAXPOOL_INLINE void sources_of(const Grid& grid, int64_t stride, int64_t i, int64_t& first,
                               int64_t& end) {
  first = (i - grid.phase + stride - 1) / stride;
  end = (i + grid.window - 1 - grid.phase) / stride + 1;
}

// N windows go in a register, and U registers in a strip. kWindow is 0 for any window.
template <class Src, class Dst, int kStride, int N, int U, int kWindow = 0>
struct Strides {
  using S = Sum<Src>;
  using V = Reg<S, N>;
  using Line = Sums<S, Strip<N, U>>;
  using Cells = Sums<std::conditional_t<kStride == 3, S, Src>, Strip<N, kStride * U>>;
  static constexpr int n = N * U;

  JAXPOOL_INLINE static V sum_strides(const V* v) {
    if constexpr (kStride == 3) {
      V sums{};
      unroll<3>([&](auto p) JAXPOOL_LAMBDA {
        const V all = shuffle<BlendVector<p, 2>>(shuffle<BlendVector<p, 1>>(v[0], v[1]), v[2]);
        sums = p ? sums + shuffle<GatherThird<p>>(all, all) : shuffle<GatherThird<p>>(all, all);
      });
      return sums;
    } else {
      return sum_cells<kStride, Cells::kSplit>(v);
    }
  }

  __attribute__((noinline)) static void forward(const Block& block, const Grid& grid) {
    const Loop planes = block.planes;
    const Factors<S> by(block.scaling);
    const int64_t results = grid.results, window = kWindow ? kWindow : grid.window;
    const int64_t src_ahead = block.prefetching.src_ahead, dst_ahead = block.prefetching.dst_ahead;
    Pacer pacer(block.prefetching.next_tile);
    // Taps left over from whole strides are the end of a stride that ends with the window.
    Mask<V> left_over[kStride];
    for (int cell = 0; cell < kStride * N; ++cell) {
      const int v = Cells::kSplit ? cell / (2 * N) * 2 + cell % 2 : cell / N;
      left_over[v][Cells::kSplit ? cell / 2 % N : cell % N] =
          -(cell % kStride >= kStride - window % kStride);
    }
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      const Src* src = static_cast<const Src*>(block.src) + plane * planes.src_pitch;
      Dst* dst = static_cast<Dst*>(block.dst) + plane * planes.dst_pitch;
      const S factor = by.of_plane(plane);
      Line factors = Line::filled(factor);
      for (int64_t next = 0; next < results; next += n) {
        const int64_t i = min(next, results - n);
        const Src* from = src + kStride * i;
        Cells cells = Cells::from(from);
        for (int64_t j = kStride; j + kStride <= window; j += kStride)
          cells += Cells::from(from + j);
        if (window % kStride) {
          const Cells last = Cells::from(from + window - kStride);
          cells += Cells::of([&](int v) JAXPOOL_LAMBDA {
            return (V)((Mask<V>)last.v[v] & left_over[v % kStride]);
          });
        }
        const Line sums =
            Line::of([&](int u) JAXPOOL_LAMBDA { return sum_strides(cells.v + u * kStride); });
        if (by.lanes) factors = Line::from(by.lanes + i) * factor;
        pacer.did(U * (window + 2));
        prefetch<kStride * n * sizeof(Src)>(from, src_ahead);
        prefetch<1>(dst + i, dst_ahead);
        sums.scaled(factors, std::is_floating_point_v<Dst> && by.divides).to(dst + i);
      }
    }
  }

  JAXPOOL_INLINE static void interleave(Dst* to, const Line (&phases)[kStride], int u) {
    const auto of = [&](int p) JAXPOOL_LAMBDA { return phases[p].v[u]; };
    if constexpr (kStride == 2) {
      store_split<N>(to, of(0), of(1));
    } else if constexpr (kStride == 4) {
      store_split<N>(to, shuffle<Zip<0>>(of(0), of(2)), shuffle<Zip<0>>(of(1), of(3)));
      store_split<N>(to + 2 * N, shuffle<Zip<1>>(of(0), of(2)), shuffle<Zip<1>>(of(1), of(3)));
    } else {
      V v[3];
      unroll<3>([&](auto p) JAXPOOL_LAMBDA { v[p] = shuffle<ScatterThird<p>>(of(p), of(p)); });
      unroll<3>([&](auto j) JAXPOOL_LAMBDA {
        store<N>(to + j * N,
                 shuffle<BlendPhase<2, j>>(shuffle<BlendPhase<1, j>>(v[0], v[1]), v[2]));
      });
    }
  }

  // The `strips` strips from result `begin` on, in every plane. If kTaps is not 0, its digits are
  // the taps of each phase.
  template <int kTaps = 0>
  __attribute__((noinline)) static void backward(const Block& block, const Grid& grid,
                                                 int64_t begin, int64_t strips) {
    const Loop planes = block.planes;
    const int64_t src_ahead = block.prefetching.src_ahead, dst_ahead = block.prefetching.dst_ahead;
    const S factor = block.scaling.all;
    int64_t first[kStride], end[kStride];
    unroll<kStride>([&](auto p)
                        JAXPOOL_LAMBDA { sources_of(grid, kStride, begin + p, first[p], end[p]); });
    if constexpr (kTaps == 0 && kStride == 2 && U == 2) {
      const int64_t taps = (end[0] - first[0]) * 10 + end[1] - first[1];
      if (taps == 11) return backward<11>(block, grid, begin, strips);
      if (taps == 12) return backward<12>(block, grid, begin, strips);
      if (taps == 21) return backward<21>(block, grid, begin, strips);
      if (taps == 22) return backward<22>(block, grid, begin, strips);
    }
    Pacer pacer(block.prefetching.next_tile);
    const int64_t work = U * (grid.window + kStride);
    const Src* const sources = static_cast<const Src*>(block.src);
    Dst* const results = static_cast<Dst*>(block.dst) + begin;
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      const Src* src = sources + plane * planes.src_pitch;
      Dst* dst = results + plane * planes.dst_pitch;
      for (int64_t i = strips; i > 0; --i, src += n, dst += kStride * n) {
        Line phases[kStride];
        unroll<kStride>([&](auto p) JAXPOOL_LAMBDA {
          Line sums = Line::from(src + first[p]);
          const int64_t taps = kTaps ? (p ? kTaps % 10 : kTaps / 10) : end[p] - first[p];
          for (int64_t j = 1; j < taps; ++j) sums += Line::from(src + first[p] + j);
          phases[p] = sums * factor;
        });
        pacer.did(work);
        prefetch<1>(src, src_ahead);
        prefetch<kStride * n * sizeof(Dst)>(dst, dst_ahead);
        unroll<U>([&](auto u) JAXPOOL_LAMBDA { interleave(dst + u * kStride * N, phases, u); });
      }
    }
  }

  static bool run(const Block& block, const Grid& grid) {
    constexpr int64_t cells = kStride * n;
    if (grid.results < (grid.backward ? cells : n)) return false;
    if (!grid.backward) return forward(block, grid), true;
    if constexpr (kWindow == 0) {
      backward(block, grid, 0, grid.results / cells);
      const int64_t rest = grid.results % cells;
      using Narrow = Strides<Src, Dst, kStride, N, 1>;
      if (rest > kStride * N) backward(block, grid, grid.results - cells, 1);
      if (rest > 0 && rest <= kStride * N)
        Narrow::template backward<>(block, grid, grid.results - kStride * N, 1);
    }
    return true;
  }
};

template <class Src, class Dst>
struct AnyStrides {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>, Q = kQuad<S>;

  // For rows shorter than any register.
  static void one_by_one(const Block& block, const Grid& grid) {
    const Factors<S> by(block.scaling);
    for (int64_t i = 0; i < grid.results; ++i) {
      int64_t first = i * grid.stride, end = first + grid.window;
      if (grid.backward) sources_of(grid, grid.stride, i, first, end);
      for (int64_t plane = 0; plane < block.planes.count; ++plane) {
        const Src* src = static_cast<const Src*>(block.src) + plane * block.planes.src_pitch;
        using One = Sums<S, Strip<1, 1>>;
        One sum{};
        for (int64_t j = first; j < end; ++j) sum += One::from(src + j);
        sum.scaled(One::filled(by.of_plane(plane) * (by.lanes ? by.lanes[i] : 1)), by.divides)
            .to(static_cast<Dst*>(block.dst) + plane * block.planes.dst_pitch + i);
      }
    }
  }

  template <int kStride>
  static void at_stride(const Block& block, const Grid& grid) {
    if constexpr (kStride == 2) {
      if (grid.window == 3 && !grid.backward && Strides<Src, Dst, 2, W, 2, 3>::run(block, grid))
        return;
      if (Strides<Src, Dst, 2, W, 2>::run(block, grid)) return;
    }
    if (Strides<Src, Dst, kStride, W, 1>::run(block, grid)) return;
    if (!Strides<Src, Dst, kStride, Q, 1>::run(block, grid)) one_by_one(block, grid);
  }

  static void run(const Block& block, const Grid& grid) {
    if (grid.stride == 2) return at_stride<2>(block, grid);
    grid.stride == 3 ? at_stride<3>(block, grid) : at_stride<4>(block, grid);
  }
};

}  // namespace

void strides(const Block& block, const Grid& grid, Scratch) {
  assert(block.lanes == 1 && grid.dilation == 1 && grid.window >= grid.stride);
  assert(grid.stride >= 2 && grid.stride <= 4);
  assert(!grid.backward || !(block.scaling.planes || block.scaling.lanes));
  with_types<AnyStrides>(block, grid);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
