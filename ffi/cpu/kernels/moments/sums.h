// The sums that local moments are made from, which direct.cc and scan.cc share.
//
// They are taken about a pivot, which is a cell of the same window. So a large offset cancels
// before anything is squared, and nothing outside the window has any effect. Equal values give
// exactly 0, except past 4e298 in float64. A later axis adds the spreads of its sources to the
// spread of their means.
#pragma once

#include "cpu/kernels/support/frame.h"
#include "cpu/moments.h"
#include "cpu/simd/memory.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The factor of the spreads of a window that has so many effective taps along the step's axis.
JAXPOOL_INLINE double correction_of(const MomentStep& step, int64_t row, double taps) {
  if (!step.effective_taps) return 1;
  taps *= step.effective_taps[row];
  return taps - step.ddof > 0x1p-48 * taps ? taps / (taps - step.ddof) : __builtin_nan("");
}

// Sums of type A, for U registers of N lanes each, over arrays of type S. If kInPieces, the
// lanes lie apart, as `MomentKernel::in_pieces` says.
template <class S_, class A_, int kInputs, bool kReadsSpreads, int N, int U, bool kInPieces = false>
struct MomentSums {
  using S = S_;
  using A = A_;
  using V = Reg<A, N>;
  static constexpr int kPieces = kInPieces ? N : 1;
  static constexpr int kMoments = kInputs == 1 ? 2 : kMostMoments;

  // The arrays at one row. The last register lies at `last`, so it may overlap its neighbour.
  struct Arrays {
    const S* src[kMoments];
    S* dst[kMoments];
    int64_t src_gap, dst_gap, last = 0;

    JAXPOOL_INLINE Arrays(const MomentStep& step, Buffers buffers, int64_t row)
        : src_gap(step.src_gap), dst_gap(step.dst_gap) {
      each<kMoments>([&](int m) JAXPOOL_LAMBDA {
        if (kReadsSpreads || m < kInputs) src[m] = at<S>(buffers, step.src[m]) + step.rows.src[row];
        dst[m] = at<S>(buffers, step.dst[m]) + step.rows.dst[row];
      });
    }
    JAXPOOL_INLINE int64_t lane_of(int u) const { return u && u == U - 1 ? last : u * N; }

    JAXPOOL_INLINE V read(int m, int64_t i, int u) const {
      const S* const from = src[m] + i + lane_of(u);
      if constexpr (kInPieces) {
        Vec<S, N> cells;
        each<N>([&](int k) JAXPOOL_LAMBDA { cells[k] = src[m][i + (u * N + k) * src_gap]; });
        return __builtin_convertvector(cells, V);
      } else if constexpr (std::is_same_v<S, A>) {
        return load<N>(from);
      } else if constexpr (N == 1) {
        return V{*from};
      } else {
        return __builtin_convertvector((load_bytes<Vec<S, N>>(from)), V);
      }
    }
    JAXPOOL_INLINE void write(int m, int64_t i, int u, V v) const {
      S* const to = dst[m] + i + lane_of(u);
      if constexpr (kInPieces) {
        const auto cells = __builtin_convertvector(v, Vec<S, N>);
        each<N>([&](int k) JAXPOOL_LAMBDA { dst[m][i + (u * N + k) * dst_gap] = cells[k]; });
      } else if constexpr (N == 1) {
        *to = v[0];
      } else {
        store_bytes<N * sizeof(S)>(to, __builtin_convertvector(v, Vec<S, N>));
      }
    }

    // Calls f with the first lane of each strip of U registers. The last overlaps its neighbour.
    template <class F>
    JAXPOOL_INLINE void cover(int64_t lanes, F f) {
      constexpr int64_t n = kInPieces ? 1 : N * U;
      last = kInPieces ? 0 : min(lanes, n) - N;
      for (int64_t lane = 0;; lane = min(lane + n, lanes - n)) {
        f(lane);
        if (lane + n >= lanes) return;
      }
    }
  };

  struct Pivot {
    V v[U][kInputs] = {};

    // One that is not finite gives way to 0, so that the mean of an infinity stays infinite. So
    // does a huge one in float64, whose distances would overflow. Float32 sums get a second try
    // instead.
    JAXPOOL_INLINE void read(const Arrays& arrays, int64_t i) {
      each<U * kInputs>([&](int k) JAXPOOL_LAMBDA {
        const V cell = arrays.read(k % kInputs, i, k / kInputs);
        const V enlarged = sizeof(S) == 8 ? cell * A(0x1p32) : cell;
        v[k / kInputs][k % kInputs] = enlarged - enlarged == 0 ? cell : V{};
      });
    }
  };

  // The two means that spread m is taken about.
  static constexpr int first_of(int m) { return m == kMostMoments - 1 ? 0 : m - kInputs; }
  static constexpr int second_of(int m) { return m == kMostMoments - 1 ? 1 : m - kInputs; }
  template <class F>
  JAXPOOL_INLINE static void each_spread(F f) {
    each<kMoments - kInputs>([&](int k) JAXPOOL_LAMBDA { f(kInputs + k); });
  }

  V v[U][kMoments] = {};

  JAXPOOL_INLINE void add(const Arrays& arrays, int64_t i, const Pivot& pivot, A weight) {
    each<U>([&](int u) JAXPOOL_LAMBDA {
      V d[kInputs];
      each<kInputs>([&](int m) JAXPOOL_LAMBDA {
        d[m] = arrays.read(m, i, u) - pivot.v[u][m];
        v[u][m] += d[m] * weight;
      });
      each_spread([&](int m) JAXPOOL_LAMBDA {
        if constexpr (kReadsSpreads) {
          v[u][m] += (d[first_of(m)] * d[second_of(m)] + arrays.read(m, i, u)) * weight;
        } else {
          v[u][m] += d[first_of(m)] * weight * d[second_of(m)];
        }
      });
    });
  }

  // Unlike the compiler's own copy, these keep the sums in registers.
  JAXPOOL_INLINE void assign(const MomentSums& other) {
    each<U * kMoments>([&](int k) JAXPOOL_LAMBDA { v[k % U][k / U] = other.v[k % U][k / U]; });
  }
  JAXPOOL_INLINE void add(const MomentSums& other) {
    each<U * kMoments>([&](int k) JAXPOOL_LAMBDA { v[k % U][k / U] += other.v[k % U][k / U]; });
  }

  JAXPOOL_INLINE void add_zeros(const Pivot& pivot, A weight) {
    each<U>([&](int u) JAXPOOL_LAMBDA {
      each<kInputs>([&](int m) JAXPOOL_LAMBDA { v[u][m] -= pivot.v[u][m] * weight; });
      each_spread([&](int m) JAXPOOL_LAMBDA {
        v[u][m] += pivot.v[u][first_of(m)] * weight * pivot.v[u][second_of(m)];
      });
    });
  }

  // Writes the moments. `share` is 1 over the weight of all that was added.
  JAXPOOL_INLINE void finish(const Arrays& arrays, int64_t i, const Pivot& pivot, A share,
                             A correction) const {
    each<U>([&](int u) JAXPOOL_LAMBDA {
      V shift[kInputs];
      each<kInputs>([&](int m) JAXPOOL_LAMBDA {
        shift[m] = v[u][m] * share;
        arrays.write(m, i, u, pivot.v[u][m] + shift[m]);
      });
      each_spread([&](int m) JAXPOOL_LAMBDA {
        const V spread = (v[u][m] * share - shift[first_of(m)] * shift[second_of(m)]) * correction;
        arrays.write(m, i, u, first_of(m) != second_of(m) ? spread : spread < 0 ? V{} : spread);
      });
    });
  }
};

// Returns choose(sums) for the kernel's inputs and lanes.
template <class S, class A, class Choose>
Run with_moment_sums(const MomentKernel& kernel, Choose choose) {
  const auto sized = [&](auto inputs, auto spreads) -> Run {
    constexpr int W = kWidth<A>, Q = kQuad<A>, U = inputs == 1 ? kMomentStripVectors : 1;
    if (kernel.in_pieces) return choose(MomentSums<S, A, inputs, spreads, W, 1, true>{});
    if (kernel.lanes >= W) return choose(MomentSums<S, A, inputs, spreads, W, U>{});
    if (kernel.lanes >= Q) return choose(MomentSums<S, A, inputs, spreads, Q, 1>{});
    return choose(MomentSums<S, A, inputs, spreads, 1, 1>{});
  };
  const auto with_inputs = [&](auto inputs) {
    return kernel.reads_spreads ? sized(inputs, Constant<1>{}) : sized(inputs, Constant<0>{});
  };
  return kernel.inputs == 1 ? with_inputs(Constant<1>{}) : with_inputs(Constant<2>{});
}

// The same, for the kernel's dtype and precision.
template <class Choose>
Run with_moment_types(const MomentKernel& kernel, Choose choose) {
  if (kernel.dtype == DType::kF64) return with_moment_sums<double, double>(kernel, choose);
  return kernel.sums_in_float64 ? with_moment_sums<float, double>(kernel, choose)
                                : with_moment_sums<float, float>(kernel, choose);
}

Run direct_moments(const MomentKernel&);
Run scanned_moments(const MomentKernel&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
