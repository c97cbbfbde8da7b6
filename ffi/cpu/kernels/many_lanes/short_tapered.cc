// Short tapered windows along one axis. Vectors run along the lanes. There is a loop for each
// number of taps, so that the weights stay in registers and a result takes no branch.

#include "cpu/kernels/many_lanes/tapered.h"
#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// The baseline of x86 does without these loops, but the tests' generic wide vectors have them.
constexpr bool kIsBuilt = !kIsFallback || JAXPOOL_VECTOR_BYTES > 16;
constexpr int kVectors = 4;
constexpr int kMostTaps = 11;  // their weights and one strip fill the 16 registers of AVX2
// With more taps than this, sources that need converting are better shared between results.
constexpr int kMostUnsharedTaps = 7;

// Results that are alike. There are `repeats.count` of them, and each has `lanes`.
struct Stretch {
  int64_t src, dst, lanes;
  Loop repeats;
  Kept<int64_t> offsets;  // of the taps, from the first one
  const void* weights;
  double factor;
};

struct ShortTapered : Frame {
  Kept<Stretch> stretches;
};

template <class St, int K>
__attribute__((noinline)) void pool_stretch(const Frame frame, const Stretch stretch,
                                            const typename St::Src* src, typename St::Dst* dst,
                                            typename St::S factor, bool has_new_rows) {
  typename St::S weights[K + 1];
  int64_t offsets[K + 1];
  unroll<K>([&](auto j) JAXPOOL_LAMBDA {
    weights[j] = static_cast<const typename St::S*>(stretch.weights)[j];
    offsets[j] = stretch.offsets.data[j];
  });
  const int64_t last = St::last_of(stretch.lanes);
  for (int64_t i = 0; i < stretch.repeats.count; ++i) {
    St::cover(stretch.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
      St sums{};
      unroll<K>([&](auto j) JAXPOOL_LAMBDA {
        const auto* const from = src + lane + offsets[j];
        sums.add(St::from(from, last), weights[j]);
        if (frame.src_ahead && (j == K - 1 || (j == K - 2 && has_new_rows)))
          prefetch<St::n * sizeof(*src)>(from, frame.src_ahead);
      });
      sums.scale(factor, frame, lane, last);
      sums.to(dst + lane, last, frame.dst_ahead);
    });
    src += stretch.repeats.src_pitch, dst += stretch.repeats.dst_pitch;
  }
}

template <class St, bool kHasNewRows>
void pool_short_tapered(const void* arguments, Buffers buffers) {
  using S = typename St::S;
  const ShortTapered& t = *static_cast<const ShortTapered*>(arguments);
  for (int64_t plane = 0; plane < t.planes.count; ++plane) {
    for (const Stretch& stretch : t.stretches) {
      unroll<kMostTaps + 1>([&](auto k) JAXPOOL_LAMBDA {
        if (stretch.offsets.size != k) return;
        pool_stretch<St, k>(t, stretch, t.src_of<typename St::Src>(buffers, plane) + stretch.src,
                            t.dst_of<typename St::Dst>(buffers, plane) + stretch.dst,
                            t.of_plane<S>(plane) * S(stretch.factor), kHasNewRows);
      });
    }
  }
}

List<Stretch> stretches_of(const Block& block, Program& program) {
  const Windows& w = block.along;
  List<Stretch> stretches(program);
  List<int64_t> offsets(program);
  List<double> weights(program);
  // Each phase by itself, since its results are the ones that are alike.
  for (int64_t phase = 0; phase < min(w.period, w.results); ++phase) {
    for (int64_t i = phase; i < w.results; i += w.period) {
      offsets.resize_down(0), weights.resize_down(0);
      int64_t first = 0;
      for (TapReader reader(w, i); !reader.is_done();) {
        const Tap tap = reader.take();
        if (!offsets.size()) first = tap.offset * w.src_pitch;
        offsets.add(tap.offset * w.src_pitch - first), weights.add(tap.weight);
      }
      const Stretch next{first,
                         i * w.dst_pitch,
                         block.lanes,
                         {1, w.shift * w.src_pitch, w.period * w.dst_pitch},
                         offsets.keep(),
                         keep_numbers(weights.begin(), weights.size(), block, program),
                         block.scaling.all * w.spans[i].factor};
      // Equal lists are kept only once, so their addresses tell whether they are equal.
      Stretch* const last = i > phase ? &stretches.back() : nullptr;
      if (last && last->offsets.data == next.offsets.data && last->weights == next.weights &&
          last->factor == next.factor &&
          last->src + last->repeats.count * last->repeats.src_pitch == first) {
        ++last->repeats.count;
      } else {
        stretches.add(next);
      }
    }
  }
  // Results whose lanes follow one another are one long result.
  for (Stretch& s : stretches) {
    if (s.repeats.src_pitch == s.lanes && s.repeats.dst_pitch == s.lanes && !block.scaling.lanes)
      s.lanes *= s.repeats.count, s.repeats.count = 1;
  }
  return stretches;
}

void plan_short_tapered(const Block& block, Program& program) {
  const List<Stretch> stretches = stretches_of(block, program);
  Block rest = block;
  if (block.along.results == 1 && !block.scaling.planes)
    stretches.back().repeats = block.planes, rest.planes.count = 1;
  const ShortTapered arguments{{rest, program}, stretches.keep()};
  const Run run = with_types(block, [&](auto src, auto dst) -> Run {
    using St = Strip<decltype(src), decltype(dst), kWidth<Sum<decltype(src)>>, kVectors, 2>;
    if constexpr (kIsBuilt && sizeof(src) < 8 && sizeof(dst) > 1 &&
                  !std::is_same_v<decltype(src), F16> && !std::is_same_v<decltype(dst), F16>)
      return block.along.shift > 1 ? pool_short_tapered<St, true> : pool_short_tapered<St, false>;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

// Models run in float32 and bfloat16, and the loops for other floats would double the build.
bool suits(const Profile& p) {
  const auto is_common = [](DType type) { return type != DType::kF64 && type != DType::kF16; };
  return p.along.phases && kIsBuilt && is_common(p.src_type) && is_common(p.dst_type) &&
         p.lanes >= 2 * p.width &&
         most_phase_taps(p.along) <=
             (p.along.results == 1 || p.src_type == DType::kF32 ? kMostTaps : kMostUnsharedTaps);
}

}  // namespace

extern const Kernel kShortTapered{"short tapered", suits, plan_short_tapered};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
