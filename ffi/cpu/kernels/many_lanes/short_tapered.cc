// Short tapered windows along one axis. This lists the results that are alike, for stretches.cc.

#include "cpu/kernels/many_lanes/stretches.h"
#include "cpu/kernels/many_lanes/tapered.h"
#include "cpu/kernels/support/descriptor.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// With more taps than this, sources that need converting are better shared between results.
constexpr int kMostUnsharedTaps = 7;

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
                         block.scaling.all * w.spans[i].factor,
                         (w.shift > 1 ? 3 << offsets.size() : 2 << offsets.size()) >> 2};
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
  return stretches;
}

void plan_short_tapered(const Block& block, Program& program) {
  plan_stretches(block, Frame(block, program), stretches_of(block, program), program);
}

bool suits(const Profile& p) {
  const bool is_unshared = p.along.results == 1 || p.src_type == DType::kF32;
  return p.along.phases && takes_stretches(p) &&
         most_phase_taps(p.along) <= (is_unshared ? kMostStretchTaps : kMostUnsharedTaps);
}

}  // namespace

extern const Kernel kShortTapered{"short tapered", suits, plan_short_tapered};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
