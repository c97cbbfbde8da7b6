// Windows that move by one row. Four neighbours share most of their sources, and so their loads.

#include "cpu/kernels/strip.h"
#include "cpu/kernels/sweep.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class Src, class Dst>
struct Overlaps {
  using S = Sum<Src>;
  using Pair = Strip<kWidth<S>, 2>;
  using Line = Sums<Src, Pair>;
  static constexpr int n = 2 * kWidth<S>;

  // Windows of three: six columns make four results.
  JAXPOOL_INLINE static void triples(const Src* src, int64_t pitch, const Sweep& sweep,
                                     Line (&out)[kGroup]) {
    Line column[kGroup + 2];
    unroll<kGroup + 2>([&](auto j) JAXPOOL_LAMBDA { column[j] = Line::from(src + j * pitch); });
    for (int t = 3; t < sweep.taps; t += 3) {
      const Src* row = src + sweep.offsets[t] / static_cast<int64_t>(sizeof(Src));
      unroll<kGroup + 2>([&](auto j) JAXPOOL_LAMBDA { column[j] += Line::from(row + j * pitch); });
    }
    unroll<kGroup / 2>([&](auto i) JAXPOOL_LAMBDA {
      const Line middle = column[2 * i + 1] + column[2 * i + 2];
      out[2 * i] = column[2 * i] + middle, out[2 * i + 1] = middle + column[2 * i + 3];
    });
  }

  // Longer ones: a core that all hold, and a few sources on either side of it.
  template <int G>
  JAXPOOL_INLINE static void shared(const Src* src, int64_t pitch, int taps, Line (&out)[G]) {
    const Src *at = src + (G - 1) * pitch, *const end = src + taps * pitch;
    Line core = Line::from(at), other{};
    if (taps % 2) other = Line::from(at += pitch);
    for (at += pitch; at != end; at += 2 * pitch) {
      core += Line::from(at), other += Line::from(at + pitch);
    }
    out[G - 1] = core + other;
    unroll<G - 1>([&](auto i) JAXPOOL_LAMBDA {
      constexpr int g = G - 2 - i;
      out[g] = out[g + 1] + Line::from(src + g * pitch);
    });
    Line gained = Line::from(end);
    unroll<G - 1>([&](auto i) JAXPOOL_LAMBDA {
      if constexpr (i > 0) gained += Line::from(end + i * pitch);
      out[i + 1] += gained;
    });
  }

  template <bool kTriples, bool kDivides, int G = kGroup>
  __attribute__((noinline)) static void groups(const Sweep& sweep) {
    const Loop rows = sweep.rows;
    const int64_t lanes = sweep.lanes;
    const int taps = sweep.taps;
    const Factors<S> by(sweep.scaling);
    const bool prefetch_src = sweep.prefetching.src_ahead,
               prefetch_dst = sweep.prefetching.dst_ahead;
    const int64_t src_ahead = sweep.offsets[taps - 1] + G * rows.src_pitch * sizeof(Src);
    const int64_t dst_ahead = G * rows.dst_pitch * sizeof(Dst);
    Pacer pacer(sweep.prefetching.next_tile);
    for (int64_t next = 0; next < rows.count; next += G) {
      const int64_t row = min(next, rows.count - G);
      const Src* src = reinterpret_cast<const Src*>(sweep.src) + row * rows.src_pitch;
      Dst* dst = reinterpret_cast<Dst*>(sweep.dst) + row * rows.dst_pitch;
      for (int64_t next_lane = 0; next_lane < lanes; next_lane += n) {
        const int64_t lane = min(next_lane, lanes - n);
        Line out[G];
        if constexpr (kTriples) triples(src + lane, rows.src_pitch, sweep, out);
        if constexpr (!kTriples) shared(src + lane, rows.src_pitch, taps, out);
        const Line factors = by.lanes ? Line::from(by.lanes + lane) * by.all : Line::filled(by.all);
        unroll<G>([&](auto g) JAXPOOL_LAMBDA {
          out[g].scaled(factors, kDivides).to(dst + lane + g * rows.dst_pitch);
        });
        pacer.did(2 * (taps + 2 * G));
        // Rows that lie end to end are fetched in order, which the memory serves best.
        const auto fetch = [&](const auto* first, int64_t pitch, int64_t bytes) JAXPOOL_LAMBDA {
          if (pitch == lanes) return prefetch<G * n * sizeof *first>(first + G * lane, bytes);
          unroll<G>([&](auto g) JAXPOOL_LAMBDA { prefetch<1>(first + lane + g * pitch, bytes); });
        };
        if (prefetch_src) fetch(src, rows.src_pitch, src_ahead);
        if (prefetch_dst) fetch(dst, rows.dst_pitch, dst_ahead);
      }
    }
  }

  template <bool kDivides>
  static void longer(const Sweep& sweep) {
    const bool doubles = sweep.taps >= 4 * kGroup && sweep.rows.count >= 2 * kGroup;
    doubles ? groups<false, kDivides, 2 * kGroup>(sweep) : groups<false, kDivides>(sweep);
  }

  static bool run(const Sweep& sweep, int window) {
    if (sweep.lanes < n) return false;
    if constexpr (!std::is_floating_point_v<Src>) {
      if (window == 3) return groups<true, false>(sweep), true;
    }
    if (window < kLeastSharedTaps || sweep.taps > window) return false;
    if constexpr (std::is_same_v<Src, Dst> && std::is_floating_point_v<Dst>) {
      if (sweep.scaling.divides) return longer<true>(sweep), true;
    }
    return longer<false>(sweep), true;
  }
};

}  // namespace

bool sum_overlaps(const Sweep& sweep, int window) {
  assert(sweep.taps > 0 && sweep.taps % window == 0 && sweep.offsets[0] == 0);
  const bool plain =
      !sweep.weighted && sweep.place_count * sweep.copies == 1 && !sweep.scaling.planes;
  return plain && sweep.rows.count >= kGroup && with_types<Overlaps>(sweep, window);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
