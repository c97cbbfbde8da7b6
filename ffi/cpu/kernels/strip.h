// Strips: the few registers of a block that a kernel sums side by side.
#pragma once

#include <cassert>

#include "cpu/kernel.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/simd/memory.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// Calls Run<Src, Dst>::run(block, ...) for the block's types. Sums are one of them, or they agree.
template <template <class, class> class Run, class Typed, class... Arguments>
JAXPOOL_INLINE auto with_types(const Typed& block, const Arguments&... arguments) {
  const DType src = block.src_type, dst = block.dst_type;
  if (src == DType::kF64) return Run<double, double>::run(block, arguments...);
  if (src == DType::kF32 && dst == src) return Run<float, float>::run(block, arguments...);
  const auto with_half = [&](auto half) JAXPOOL_LAMBDA {
    using Half = decltype(half);
    if (src == DType::kF32) return Run<float, Half>::run(block, arguments...);
    if (dst == DType::kF32) return Run<Half, float>::run(block, arguments...);
    return Run<Half, Half>::run(block, arguments...);
  };
  return src == DType::kBF16 || dst == DType::kBF16 ? with_half(BF16{}) : with_half(F16{});
}

// U neighbouring registers of N lanes each.
template <int N_, int U_>
struct Strip {
  static constexpr int N = N_, U = U_;
};

// Covers `lanes` with strips. The last one overlaps its neighbour rather than leave the row.
template <class S, class F>
JAXPOOL_INLINE void along_lanes(int64_t lanes, F f) {
  constexpr int W = kWidth<S>;
  const auto cover = [&](auto strip, int64_t lane) JAXPOOL_LAMBDA {
    constexpr int n = strip.N * strip.U;
    for (; lane < lanes; lane += n) f(strip, min(lane, lanes - n));
  };
  if (lanes >= 2 * W) {
    int64_t lane = 0;
    for (; lane + 4 * W <= lanes; lane += 4 * W) f(Strip<W, 4>{}, lane);
    cover(Strip<W, 2>{}, lane);
  } else if (lanes >= W) {
    cover(Strip<W, 1>{}, 0);
  } else if (lanes >= kQuad<S>) {
    cover(Strip<kQuad<S>, 1>{}, 0);
  } else {
    cover(Strip<1, 1>{}, 0);
  }
}

// A block's `Scaling`, in the type of the sums.
template <class S>
struct Factors {
  bool divides;
  S all;
  const double* planes;
  const S* lanes;

  JAXPOOL_INLINE explicit Factors(const Scaling& scaling)
      : divides(scaling.divides),
        all(scaling.all),
        planes(scaling.planes),
        lanes(static_cast<const S*>(scaling.lanes)) {}

  JAXPOOL_INLINE S of_plane(int64_t plane) const { return planes ? all * S(planes[plane]) : all; }
};

// The sums of a strip of Src. Where it is cheaper, pairs of registers hold even and odd lanes.
template <class Src, class St>
struct Sums {
  using S = Sum<Src>;
  static constexpr int N = St::N, U = St::U;
  static constexpr bool kSplit = std::is_same_v<Src, BF16> && U % 2 == 0;
  using V = Reg<S, N>;

  V v[U];

  template <class F>
  JAXPOOL_INLINE static Sums of(F f) {
    Sums sums;
    unroll<U>([&](auto i) JAXPOOL_LAMBDA { sums.v[i] = f(i); });
    return sums;
  }

  JAXPOOL_INLINE static Sums filled(S x) {
    return of([&](int) JAXPOOL_LAMBDA { return broadcast<V>(x); });
  }

  template <class T>
  JAXPOOL_INLINE static Sums from(const T* src) {
    if constexpr (kSplit) {
      Sums sums;
      unroll<U / 2>([&](auto i) JAXPOOL_LAMBDA {
        load_split<N>(src + 2 * N * i, sums.v[2 * i], sums.v[2 * i + 1]);
      });
      return sums;
    } else {
      return of([&](int i) JAXPOOL_LAMBDA { return load<N>(src + N * i); });
    }
  }

  template <class Dst>
  JAXPOOL_INLINE void to(Dst* dst) const {
    if constexpr (U == 1) store<N>(dst, v[0]);
    unroll<U / 2>([&](auto i) JAXPOOL_LAMBDA {
      if constexpr (kSplit) return store_split<N>(dst + 2 * N * i, v[2 * i], v[2 * i + 1]);
      if constexpr (U > 1) store_two<N>(dst + 2 * N * i, v[2 * i], v[2 * i + 1]);
    });
  }

  JAXPOOL_INLINE Sums operator+(const Sums& other) const {
    return of([&](int i) JAXPOOL_LAMBDA { return v[i] + other.v[i]; });
  }
  JAXPOOL_INLINE void operator+=(const Sums& other) {
    unroll<U>([&](auto i) JAXPOOL_LAMBDA { v[i] += other.v[i]; });
  }
  JAXPOOL_INLINE Sums operator*(S weight) const {
    return of([&](int i) JAXPOOL_LAMBDA { return v[i] * weight; });
  }
  JAXPOOL_INLINE Sums scaled(const Sums& factors, bool divides) const {
    if (divides) return of([&](int i) JAXPOOL_LAMBDA { return v[i] / factors.v[i]; });
    return of([&](int i) JAXPOOL_LAMBDA { return v[i] * factors.v[i]; });
  }
};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
