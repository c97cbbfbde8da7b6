// Sums of a few taps, for long runs of results that are alike. Vectors run along the lanes. There
// is a loop for each number of taps, so that their offsets and weights stay in registers.

#include "cpu/kernels/many_lanes/stretches.h"

#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// The baseline of x86 does without these loops, but the tests' generic wide vectors have them.
constexpr bool kIsBuilt = !kIsFallback || JAXPOOL_VECTOR_BYTES > 16;
constexpr int kVectors = 4;

struct Stretches : Frame {
  Kept<Stretch> stretches;
};

template <class St, int K>
__attribute__((noinline)) void pool_stretch(const Frame frame, const Stretch stretch,
                                            const typename St::Src* src, typename St::Dst* dst,
                                            typename St::S factor) {
  typename St::S weights[K + 1];
  int64_t offsets[K + 1];
  each<K>([&](int j) JAXPOOL_LAMBDA {
    weights[j] = static_cast<const typename St::S*>(stretch.weights)[j];
    offsets[j] = stretch.offsets.data[j];
  });
  const int64_t last = St::last_of(stretch.lanes), fresh = frame.src_ahead ? stretch.fresh : 0;
  for (int64_t i = 0; i < stretch.repeats.count; ++i) {
    St::cover(stretch.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
      St sums{};
      each<K>([&](int j) JAXPOOL_LAMBDA {
        sums.add(St::from(src + lane + offsets[j], last), weights[j]);
      });
      for (int64_t left = fresh; left; left &= left - 1)
        prefetch<St::n * sizeof(*src)>(src + lane + stretch.offsets.data[__builtin_ctzll(left)],
                                       frame.src_ahead);
      sums.scale(factor, frame, lane, last);
      sums.to(dst + lane, last, frame.dst_ahead);
    });
    src += stretch.repeats.src_pitch, dst += stretch.repeats.dst_pitch;
  }
}

template <class St>
void pool_stretches(const void* arguments, Buffers buffers) {
  using S = typename St::S;
  const Stretches& t = *static_cast<const Stretches*>(arguments);
  for (int64_t plane = 0; plane < t.planes.count; ++plane) {
    for (const Stretch& stretch : t.stretches) {
      unroll<kMostStretchTaps + 1>([&](auto k) JAXPOOL_LAMBDA {
        if (stretch.offsets.size != k) return;
        pool_stretch<St, k>(t, stretch, t.src_of<typename St::Src>(buffers, plane) + stretch.src,
                            t.dst_of<typename St::Dst>(buffers, plane) + stretch.dst,
                            t.of_plane<S>(plane) * S(stretch.factor));
      });
    }
  }
}

}  // namespace

// Models run in float32 and bfloat16, and the loops for other floats would double the build.
bool takes_stretches(const Block& block) {
  const auto is_common = [](DType type) { return type != DType::kF64 && type != DType::kF16; };
  return kIsBuilt && is_common(block.src_type) && is_common(block.dst_type) &&
         !is_byte(block.dst_type) && block.lanes >= 2 * width_of(block);
}

void plan_stretches(const Block& block, Frame frame, List<Stretch> stretches, Program& program) {
  // Results whose lanes follow one another are one long result.
  for (Stretch& s : stretches) {
    if (s.repeats.src_pitch == s.lanes && s.repeats.dst_pitch == s.lanes && !block.scaling.lanes)
      s.lanes *= s.repeats.count, s.repeats.count = 1;
  }
  if (stretches.size() == 1 && stretches.back().repeats.count == 1 && !block.scaling.planes)
    stretches.back().repeats = block.planes, frame.planes.count = 1;
  const Stretches arguments{frame, stretches.keep()};
  const Run run = with_types(block, [&](auto src, auto dst) -> Run {
    using St = Strip<decltype(src), decltype(dst), kWidth<Sum<decltype(src)>>, kVectors, 2>;
    if constexpr (kIsBuilt && sizeof(src) < 8 && sizeof(dst) > 1 &&
                  !std::is_same_v<decltype(src), F16> && !std::is_same_v<decltype(dst), F16>)
      return pool_stretches<St>;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
