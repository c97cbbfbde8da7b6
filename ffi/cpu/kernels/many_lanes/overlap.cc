// Area resizing whose overlaps are too many to list, or too fine for float32. They are worked out
// along the way, in whole numbers, and the sums are float64.

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

struct Overlap : Frame {
  Areas areas;
  int64_t results, src_pitch, dst_pitch;
  double factor;
};

template <class Src, class Dst, int N>
struct Overlapper {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>;
  using Wide = Vec<double, N>;

  template <int kCount>
  JAXPOOL_INLINE static void add(Vec<double, kCount>& sums, const Src* src, double weight) {
    if constexpr (kCount == 1) {
      sums[0] += load<1>(src)[0] * weight;
    } else {
      sums += __builtin_convertvector(load<kCount>(src), Vec<double, kCount>) * weight;
    }
  }

  // Adds `count` whole sources. A lone lane loads vectors along a long run of them.
  JAXPOOL_INLINE static void add_run(Wide& sums, const Src* src, int64_t count, const Overlap& o) {
    const double weight = o.areas.source_length;
    if (N == 1 && count >= 2 * W && o.src_pitch < W) {
      const int64_t each = W / o.src_pitch;
      Vec<double, W> run{};
      for (; count > W; count -= each, src += each * o.src_pitch) add<W>(run, src, 1);
      for (int64_t i = 0; i < each; ++i) sums[0] += run[i * o.src_pitch] * weight;
    }
    for (; count > 0; --count, src += o.src_pitch) add<N>(sums, src, weight);
  }

  static void run(const void* arguments, Buffers buffers) {
    const Overlap o = *static_cast<const Overlap*>(arguments);
    const int64_t length = o.areas.result_length, source = o.areas.source_length;
    const int64_t whole = length / source, part = length % source;
    const int64_t first = at<int64_t>(buffers, {kTileStart, 0})[o.areas.axis];
    for (int64_t plane = 0; plane < o.planes.count; ++plane) {
      using St = Strip<Src, Dst, N, 1>;
      St::cover(o.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
        const Src* src = o.src_of<Src>(buffers, plane) + lane;
        Dst* dst = o.dst_of<Dst>(buffers, plane) + lane;
        // A result starts `begin` into the source at `src`, and ends `end` into a later one.
        for (int64_t i = 0, begin = first * length % source; i < o.results; ++i) {
          const bool carries = begin + part >= source;
          const int64_t later = whole + carries, end = begin + part - carries * source;
          Wide sums{};
          add<N>(sums, src, min(source - begin, length));
          add_run(sums, src + o.src_pitch, later - 1, o);
          src += later * o.src_pitch, begin = end;
          if (later > 0 && end > 0) add<N>(sums, src, end);
          sums = o.divides ? sums / o.factor : sums * o.factor;
          St means{};
          if constexpr (N == 1) means.v[0][0] = sums[0];
          if constexpr (N > 1) means.v[0] = __builtin_convertvector(sums, typename St::V);
          if (o.of_planes || o.of_lanes) means.scale(o.of_plane<S>(plane), o, lane, 0);
          means.to(dst + i * o.dst_pitch, 0);
        }
      });
    }
  }
};

void plan_overlap(const Block& block, Program& program) {
  assert(block.outer_axes == 0);
  const Windows& w = block.along;
  const Overlap arguments{{block, program}, w.areas,     w.results,
                          w.src_pitch,      w.dst_pitch, block.scaling.all};
  const Run run = with_types(block, [&](auto src, auto dst) -> Run {
    using Src = decltype(src);
    using Dst = decltype(dst);
    constexpr int W = kWidth<Sum<Src>>;
    if constexpr (sizeof(Dst) > 1)
      return block.lanes < W ? Overlapper<Src, Dst, 1>::run : Overlapper<Src, Dst, W>::run;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

// The planner leaves the spans out only for this kernel (see plan/areas.h).
bool suits(const Profile& p) { return !p.along.spans; }

}  // namespace

extern const Kernel kOverlap{"overlap", suits, plan_overlap};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
