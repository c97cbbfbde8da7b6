// Local moments of overlapping boxes along one axis, at a constant cost per source. As in
// many_lanes/scan.cc, each window is a sum down from a pivot plus a sum up from it.

#include "cpu/kernels/moments/sums.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class Sums>
void scan_windows(const void* arguments, Buffers buffers) {
  const MomentStep s = *static_cast<const MomentStep*>(arguments);
  Sums* const lower = at<Sums>(buffers, s.lower);
  for (int64_t row = 0; row < s.rows.count; ++row) {
    typename Sums::Arrays arrays(s, buffers, row);
    const MomentSpan* spans = s.spans;
    double share = 0, correction = 1;  // of the last window, which most others have too
    const auto finish = [&](const Sums& sums, int64_t dst, const auto& pivot,
                            const MomentSpan& span) JAXPOOL_LAMBDA {
      if (span.share != share)
        share = span.share,
        correction = correction_of(s, row, span.below + span.above + span.zeros);
      sums.finish(arrays, dst, pivot, share, correction);
    };
    for (int64_t g = 0; g < s.group_count; ++g) {
      const MomentGroup group = s.groups[g];
      arrays.cover(s.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
        const auto source = [&](int64_t steps) JAXPOOL_LAMBDA {
          const int64_t position = group.pivot + steps * s.step;
          return (s.map ? s.map[position] : position) * s.src_pitch + lane;
        };
        typename Sums::Pivot pivot;
        Sums down, up;
        if (!group.results) return finish(down, group.dst + lane, pivot, *spans);
        pivot.read(arrays, source(0));
        for (int64_t i = group.results, done = 0; i-- > 0;) {
          while (done < spans[i].below) down.add(arrays, source(-++done), pivot, 1);
          lower[i].assign(down);
        }
        for (int64_t i = 0, done = 0; i < group.results; ++i) {
          while (done < spans[i].above) up.add(arrays, source(done++), pivot, 1);
          Sums sums;
          sums.assign(up), sums.add(lower[i]);
          if (spans[i].zeros != 0) sums.add_zeros(pivot, spans[i].zeros);
          finish(sums, group.dst + i * s.dst_pitch + lane, pivot, spans[i]);
        }
      });
      spans += max(group.results, 1);
    }
  }
}

}  // namespace

Run scanned_moments(const MomentKernel& kernel) {
  return with_moment_types(kernel, [](auto sums) -> Run { return scan_windows<decltype(sums)>; });
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
