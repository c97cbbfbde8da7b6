// Local moments along one axis, for any taps. Vectors run along the lanes, and each window is
// summed by itself.

#include "cpu/kernels/moments/sums.h"
#include "cpu/kernels/support/types.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class Sums, bool kIsBox>
void sum_each_window(const void* arguments, Buffers buffers) {
  using A = typename Sums::A;
  const MomentStep& step = *static_cast<const MomentStep*>(arguments);
  for (int64_t row = 0; row < step.rows.count; ++row) {
    typename Sums::Arrays arrays(step, buffers, row);
    for (int64_t k = 0; k < step.stretch_count; ++k) {
      const MomentStretch s = step.stretches[k];
      const A *const weights = static_cast<const A*>(s.weights), share = 1 / s.total;
      const A correction = correction_of(step, row, s.effective_taps);
      for (int64_t next = 0; next < s.repeats.count; next += Sums::kPieces) {
        const int64_t i = min(next, s.repeats.count - Sums::kPieces);
        arrays.cover(s.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
          const int64_t src = s.src + i * s.repeats.src_pitch + lane;
          typename Sums::Pivot pivot;
          if (s.pivot >= 0) pivot.read(arrays, src + s.offsets[s.pivot]);
          Sums sums;
          for (int64_t j = 0; j < s.taps; ++j)
            sums.add(arrays, src + s.offsets[j], pivot, kIsBox ? 1 : weights[j]);
          if (s.zeros != 0) sums.add_zeros(pivot, s.zeros);
          sums.finish(arrays, s.dst + i * s.repeats.dst_pitch + lane, pivot, share, correction);
        });
      }
    }
  }
}

}  // namespace

Run direct_moments(const MomentKernel& kernel) {
  return with_moment_types(kernel, [&](auto sums) -> Run {
    using Sums = decltype(sums);
    // Only the commonest sums also get a form for boxes, which has no multiplications.
    constexpr bool kHasBoxForm = sizeof(typename Sums::V) == JAXPOOL_VECTOR_BYTES &&
                                 sizeof(typename Sums::A) == 4 && Sums::kPieces == 1 &&
                                 !kIsFallback;
    return kernel.is_box ? sum_each_window<Sums, kHasBoxForm> : sum_each_window<Sums, false>;
  });
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
