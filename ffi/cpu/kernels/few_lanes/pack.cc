// A variant of permute.cc for strided windows that fit in a vector. One load and one pick put the
// taps of each of a few results side by side, in slots, and such vectors are then halved into one.

#include "cpu/kernels/few_lanes/pack.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

struct Load {
  int64_t first;
  const void *picks, *weights;
};

// A vector of results, which takes a load for each slot of a window.
struct PackedVector {
  int64_t place;
  const void* factors;
};

struct Pack : Frame {
  Kept<PackedVector> vectors;
  Kept<Load> loads;
  int64_t group;
};

template <class Src, class Dst, int kSlots, bool kIsWeighted>
void pack(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  using V = Reg<S>;
  constexpr int W = kWidth<S>;
  const Pack p = *static_cast<const Pack*>(arguments);
  for (int64_t next = 0; next < p.planes.count; next += p.group) {
    const int64_t plane = min(next, p.planes.count - p.group);
    const Src* const src = p.src_of<Src>(buffers, plane);
    Dst* const dst = p.dst_of<Dst>(buffers, plane);
    const S of_plane = p.of_plane<S>(plane);
    const Load* loads = p.loads.data;
    for (const PackedVector& vector : p.vectors) {
      V taps[kSlots];
      unroll<kSlots>([&](auto i) JAXPOOL_LAMBDA {
        const Src* from = src + loads[i].first;
        taps[i] = (V)pick((Picks)load<W>(from), load_bytes<Picks>(loads[i].picks));
        if (kIsWeighted) taps[i] *= load_bytes<V>(loads[i].weights);
        prefetch(from, p.src_ahead);
      });
      loads += kSlots;
      V sums = sum_cells<kSlots>(taps);
      const V factors = load_bytes<V>(vector.factors) * of_plane;
      p.finish<Src, Dst, 1>(&sums, [&](int) JAXPOOL_LAMBDA { return factors; });
      store<W>(dst + vector.place, sums);
      prefetch(dst + vector.place, p.dst_ahead);
    }
  }
}

}  // namespace

bool plan_packed(const Block& block, int64_t group, int64_t slots, Program& program) {
  const Windows& w = block.along;
  const int64_t width = width_of(block), words = kWords / width, per_load = width / slots;
  const int64_t length = group * w.results * block.lanes;
  const int64_t readable = readable_from_last(block, group);
  assert(length >= width && readable >= width);
  assert(slots >= kLeastSlots && slots <= width && width >= kLeastPackedCells);
  const double* of_planes = group > 1 ? block.scaling.planes : nullptr;
  List<PackedVector> vectors(program);
  List<Load> loads(program);
  for (int64_t next = 0; next < length; next += width) {
    const int64_t place = min(next, length - width);
    double factors[kWords];
    for (int64_t lead = 0; lead < width; lead += per_load) {
      int64_t places[kWords], first = readable - width;
      double weights[kWords];
      for (int64_t l = 0; l < per_load; ++l) {
        const Element element(block, place + lead + l, of_planes);
        factors[lead + l] = element.factor;
        for (int64_t tap = 0; tap < slots; ++tap) {
          int64_t& at = places[l * slots + tap];
          at = tap < element.span.count
                   ? element.origin + source_of(w, element.span, tap) * w.src_pitch
                   : -1;
          weights[l * slots + tap] = at >= 0 ? weight_of(w, element.span, tap) : 1;
          if (at >= 0) first = min(first, at);
        }
      }
      Picks picks{};
      for (int i = 0; i < kWords; ++i) {
        const int64_t at = places[i / words];
        if (at >= first + width) return false;
        picks[i] = at < 0 ? -1 : (at - first) * words + i % words;
      }
      loads.add({first, program.keep(&picks, sizeof picks),
                 keep_numbers(w.weights ? weights : nullptr, width, block, program)});
    }
    vectors.add({place, keep_numbers(factors, width, block, program)});
  }
  Pack arguments{{block, program}, vectors.keep(), loads.keep(), group};
  if (of_planes) arguments.of_planes = nullptr;
  const Run run = with_types(block, [&](auto src, auto dst) -> Run {
    using Src = decltype(src);
    using Dst = decltype(dst);
    constexpr int W = kWidth<Sum<Src>>;
    if constexpr (W >= kLeastPackedCells) {
      const auto with = [&](auto n) -> Run {
        return w.weights ? pack<Src, Dst, n, true> : pack<Src, Dst, n, false>;
      };
      return slots == 4   ? with(Constant<4>{})
             : slots == 8 ? with(Constant<8>{})
                          : with(Constant<W>{});
    }
    return nullptr;
  });
  program.note("pack");
  return program.add(run, &arguments, sizeof arguments), true;
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
