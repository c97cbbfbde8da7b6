// Strips: the few registers of neighbouring lanes that a kernel sums side by side.
#pragma once

#include "cpu/kernels/support/blocks.h"
#include "cpu/kernels/support/frame.h"
#include "cpu/kernels/support/types.h"
#include "cpu/simd/memory.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// U registers of N lanes each. They are loaded and stored in units of one register, or in bfloat16
// of two. The last unit lies at `last`, so that it can overlap its neighbour rather than leave the
// row.
template <class Src_, class Dst_, int N, int U_, int kUnit = 1>
struct Strip {
  using Src = Src_;
  using Dst = Dst_;
  using S = Sum<Src>;
  using V = Reg<S, N>;
  static constexpr int U = U_, n = N * U;
  // Whether each pair of registers holds the even and the odd lanes, since widening bfloat16 that
  // way takes no shuffle.
  static constexpr bool kSplit = kUnit == 2 && std::is_same_v<Src, BF16>;

  V v[U];

  JAXPOOL_INLINE static int64_t last_of(int64_t lanes) { return min(lanes, n) - kUnit * N; }

  // Calls f with the first lane of each strip. The last strip overlaps its neighbour.
  template <class F>
  JAXPOOL_INLINE static void cover(int64_t lanes, F f) {
    for (int64_t lane = 0;; lane = min(lane + n, lanes - n)) {
      f(lane);
      if (lane + n >= lanes) return;
    }
  }

  template <class F>
  JAXPOOL_INLINE static void units(int64_t last, F f) {
    each<U / kUnit>([&](auto i) JAXPOOL_LAMBDA {
      f(i * kUnit, (i + 1) * kUnit == U && U > kUnit ? last : i * kUnit * N);
    });
  }

  template <class T>
  JAXPOOL_INLINE static Strip from(const T* src, int64_t last) {
    Strip strip;
    units(last, [&](auto u, int64_t lane) JAXPOOL_LAMBDA {
      if constexpr (kSplit) {
        load_split(src + lane, strip.v[u], strip.v[u + 1]);
      } else {
        each<kUnit>([&](auto i) JAXPOOL_LAMBDA { strip.v[u + i] = load<N>(src + lane + i * N); });
      }
    });
    return strip;
  }

  JAXPOOL_INLINE void to(Dst* dst, int64_t last, int64_t ahead = 0) const {
    if (ahead) prefetch<n * sizeof(Dst)>(dst, ahead);
    units(last, [&](auto u, int64_t lane) JAXPOOL_LAMBDA {
      if constexpr (kSplit) store_split(dst + lane, v[u], v[u + 1]);
      if constexpr (!kSplit && kUnit == 2) store_two(dst + lane, v[u], v[u + 1]);
      if constexpr (kUnit == 1) store<N>(dst + lane, v[u]);
    });
  }

  // Unlike the compiler's own copy, this one keeps `other` in registers.
  JAXPOOL_INLINE void assign(const Strip& other) {
    each<U>([&](auto u) JAXPOOL_LAMBDA { v[u] = other.v[u]; });
  }
  JAXPOOL_INLINE void add(const Strip& other, S weight = 1) {
    each<U>([&](auto u) JAXPOOL_LAMBDA { v[u] += other.v[u] * weight; });
  }

  JAXPOOL_INLINE void fill(S value) {
    each<U>([&](auto u) JAXPOOL_LAMBDA { v[u] = value - V{}; });
  }
  JAXPOOL_INLINE void multiply(S weight) {
    each<U>([&](auto u) JAXPOOL_LAMBDA { v[u] *= weight; });
  }

  // Scales by `factor`, and by the frame's factors for the lanes from `lane` on.
  JAXPOOL_INLINE void scale(S factor, const Frame& frame, int64_t lane, int64_t last) {
    const auto by = [&](auto of) JAXPOOL_LAMBDA { frame.finish<Src, Dst, U>(v, of); };
    if (!frame.of_lanes) return by([&](int) JAXPOOL_LAMBDA { return factor; });
    const Strip factors = from(static_cast<const S*>(frame.of_lanes) + lane, last);
    by([&](int u) JAXPOOL_LAMBDA { return factors.v[u] * factor; });
  }
};

// The part of a sum that is too long for float32.
template <class St>
struct Total {
  static constexpr int n = sizeof(St) / sizeof(typename St::S);
  St rounded;
  double exact[n];

  // Adds `rounded` to the float64 total, and leaves the new total in both.
  __attribute__((noinline)) void add(bool is_first) {
    typename St::S lanes[n];
    __builtin_memcpy(lanes, &rounded, sizeof lanes);
    if (is_first) __builtin_memset(exact, 0, sizeof exact);
    for (int i = 0; i < n; ++i) lanes[i] = exact[i] += lanes[i];
    __builtin_memcpy(&rounded, lanes, sizeof lanes);
  }
};

// Among the sizes kUs, chooses the strip that covers `vectors` with the least work.
template <class Src, class Dst, int kUnit, int... kUs, class Choose>
Run best_strip(int64_t vectors, int64_t most, Choose choose) {
  Run best = nullptr;
  int64_t least = INT64_MAX;
  const auto consider = [&](int u, Run run) {
    const int64_t work = ceil_div(vectors, u) * (u + 1);
    if (u <= most && u < vectors + kUnit && work < least) least = work, best = run;
  };
  (consider(kUs, choose(Strip<Src, Dst, kWidth<Sum<Src>>, kUs, kUnit>{})), ...);
  return best;
}

// Returns choose(strip) for the block's types and lanes. A strip has at most `most` registers.
template <class Choose>
Run with_strip(const Block& block, int64_t most, Choose choose) {
  return with_types(block, [&](auto src, auto dst) -> Run {
    using Src = decltype(src);
    using Dst = decltype(dst);
    constexpr int W = kWidth<Sum<Src>>, Q = kQuad<Sum<Src>>;
    const int64_t vectors = ceil_div(block.lanes, W);
    if (block.lanes < W && block.lanes >= Q) return choose(Strip<Src, Dst, Q, 1>{});
    if (block.lanes < W) return choose(Strip<Src, Dst, 1, 1>{});
    // Models run in float32 and bfloat16. As many sizes for the others would double the build.
    if constexpr (kIsFallback || sizeof(Src) == 8 || std::is_same_v<Src, F16> ||
                  std::is_same_v<Dst, F16>) {
      return best_strip<Src, Dst, 1, 1, 4>(vectors, most, choose);
    } else if constexpr (sizeof(Src) == 1 || sizeof(Dst) == 1) {
      return best_strip<Src, Dst, 1, 1, 2, 4>(vectors, most, choose);
    } else if constexpr (sizeof(Src) == 2 || sizeof(Dst) == 2) {
      if (block.lanes < 2 * W) return best_strip<Src, Dst, 1, 1, 2>(vectors, most, choose);
      return best_strip<Src, Dst, 2, 2, 4, 6, 8>(vectors, most, choose);
    } else {
      return best_strip<Src, Dst, 1, 1, 2, 3, 4, 5, 6, 7, 8>(vectors, most, choose);
    }
  });
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
