// Whatever can be decided once is a template parameter here: these loops run for every vector.

#include "cpu/kernels/sweep.h"

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

enum Extra { kNone = 0, kWeights = 1, kCopies = 2 };

// K taps, or any number if K is 0.
template <class Src, class Dst, bool kDivides, int K, int kExtras>
struct Taps {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>;

  // The lanes from `first` on of every row, for `strips` strips or else for one.
  template <class St, bool kMany = false>
  __attribute__((noinline)) static void pass(const Sweep& sweep, int64_t first,
                                             int64_t strips = 1) {
    using Line = Sums<Src, St>;
    constexpr int n = St::N * St::U;
    const int taps = K ? K : sweep.taps;
    int64_t offsets[K ? K : 1];
    S weights[K ? K : kMostTaps];
    unroll<K>([&](auto t) JAXPOOL_LAMBDA { offsets[t] = sweep.offsets[t] - sweep.offsets[0]; });
    for (int t = 0; kExtras & kWeights && t < taps; ++t) weights[t] = sweep.weights[t];

    const Loop rows = sweep.rows;
    const char* src = shifted(sweep.src, first * sizeof(Src) + (K ? sweep.offsets[0] : 0));
    Dst* dst = reinterpret_cast<Dst*>(sweep.dst) + first;
    const Factors<S> by(sweep.scaling);
    const S* lane_factors = by.lanes ? by.lanes + first : nullptr;
    Line factors = Line::filled(by.all);
    if (!kMany && lane_factors) factors = Line::from(lane_factors) * by.all;

    // The last tap is the one that earlier rows have not read.
    const Prefetching& prefetching = sweep.prefetching;
    const int64_t newest = taps ? sweep.offsets[taps - 1] - (K ? sweep.offsets[0] : 0) : 0;
    const int64_t src_ahead = newest + prefetching.src_ahead, dst_ahead = prefetching.dst_ahead;
    Pacer pacer(prefetching.next_tile);

    const auto make = [&](const char* from, Dst* to, const Line& factor) JAXPOOL_LAMBDA {
      const auto tap = [&](int t, int64_t offset) JAXPOOL_LAMBDA {
        const Line x = Line::from(reinterpret_cast<const Src*>(shifted(from, offset)));
        return kExtras & kWeights ? x * weights[t] : x;
      };
      Line sums{};
      unroll<K>([&](auto t) JAXPOOL_LAMBDA { sums = t ? sums + tap(t, offsets[t]) : tap(0, 0); });
      for (int t = 0; !K && t < taps; ++t) sums += tap(t, sweep.offsets[t]);
      sums = sums.scaled(factor, kDivides);
      pacer.did((taps + 1) * St::U);
      if constexpr (kMany) prefetch<n * sizeof(Src)>(from, src_ahead);
      if constexpr (kExtras & kCopies) {
        const int64_t places = sweep.place_count, copies = sweep.copies, pitch = sweep.copy_pitch;
        for (int64_t p = 0; p < places; ++p) {
          Dst* copy = to + sweep.places[p];
          for (int64_t c = copies; c > 0; --c, copy += pitch) {
            if constexpr (kMany) prefetch<n * sizeof(Dst)>(copy, dst_ahead);
            sums.to(copy);
          }
        }
      } else {
        if constexpr (kMany) prefetch<n * sizeof(Dst)>(to, dst_ahead);
        sums.to(to);
      }
    };
    const double* row_factor = by.planes;
    for (int64_t row = rows.count; row > 0; --row) {
      if constexpr (kMany) {
        const S factor = row_factor ? by.all * S(*row_factor++) : by.all;
        factors = Line::filled(factor);
        for (int64_t i = 0; i < strips * n; i += n) {
          if (lane_factors) factors = Line::from(lane_factors + i) * factor;
          make(shifted(src, i * sizeof(Src)), dst + i, factors);
        }
      } else {
        make(src, dst, row_factor ? factors * S(*row_factor++) : factors);
      }
      src = shifted(src, rows.src_pitch * sizeof(Src));
      dst = reinterpret_cast<Dst*>(reinterpret_cast<uintptr_t>(dst) + rows.dst_pitch * sizeof(Dst));
    }
  }

  // What whole strips leave over goes down the rows. The last vector overlaps its neighbour.
  static void run(const Sweep& sweep) {
    const int64_t lanes = sweep.lanes;
    if constexpr (K == 0) {
      constexpr int Q = kQuad<S>;
      for (int64_t i = 0; lanes < Q && i < lanes; ++i) pass<Strip<1, 1>>(sweep, i);
      for (int64_t i = 0; lanes >= Q && lanes < W && i < lanes; i += Q) {
        pass<Strip<Q, 1>>(sweep, min(i, lanes - Q));
      }
      if (lanes < W) return;
    }
    int64_t done = lanes / (4 * W) * 4 * W;
    if (done) pass<Strip<W, 4>, true>(sweep, 0, lanes / (4 * W));
    for (; lanes - done > W && lanes >= 2 * W; done += 2 * W) {
      pass<Strip<W, 2>>(sweep, min(done, lanes - 2 * W));
    }
    for (; done < lanes; done += W) pass<Strip<W, 1>>(sweep, min(done, lanes - W));
  }
};

template <class Src, class Dst>
struct AnyTaps {
  // Models run in float32 and bfloat16. Unrolling the others as far would double the build.
  static constexpr bool kIsCommon =
      !std::is_same_v<Src, double> && !std::is_same_v<Src, F16> && !std::is_same_v<Dst, F16>;
  static constexpr int kMostUnrolled = kIsCommon ? 9 : 4;

  template <bool kDivides, int... I>
  static void choose(const Sweep& sweep, std::integer_sequence<int, I...>) {
    constexpr void (*kPlain[])(const Sweep&) = {Taps<Src, Dst, kDivides, I + 1, kNone>::run...};
    const bool copies = sweep.place_count * sweep.copies > 1;
    const int taps = sweep.lanes >= kWidth<Sum<Src>> ? sweep.taps : 0;
    if (taps > 0 && taps <= kMostUnrolled && !sweep.weighted && !copies)
      return kPlain[taps - 1](sweep);
    if constexpr (!kDivides && kIsCommon) {  // what gradients need most
      if (taps == 1) return Taps<Src, Dst, false, 1, kCopies>::run(sweep);
      if (taps == 2 && copies) return Taps<Src, Dst, false, 2, kWeights | kCopies>::run(sweep);
      if (taps == 2 && !copies) return Taps<Src, Dst, false, 2, kWeights>::run(sweep);
      if (taps == 4 && !copies) return Taps<Src, Dst, false, 4, kWeights>::run(sweep);
    }
    if (!sweep.weighted && !copies) return Taps<Src, Dst, kDivides, 0, kNone>::run(sweep);
    Taps<Src, Dst, kDivides, 0, kWeights | kCopies>::run(sweep);
  }

  static void run(const Sweep& sweep) {
    constexpr auto counts = std::make_integer_sequence<int, kMostUnrolled>{};
    if constexpr (std::is_same_v<Src, Dst> && std::is_floating_point_v<Dst>) {
      if (sweep.scaling.divides) return choose<true>(sweep, counts);
    }
    choose<false>(sweep, counts);
  }
};

}  // namespace

void sum_taps(const Sweep& sweep) {
  assert(sweep.taps <= kMostTaps && (sweep.taps > 1 || !sweep.weighted));
  assert(!sweep.scaling.divides || sweep.src_type == sweep.dst_type);
  with_types<AnyTaps>(sweep);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
