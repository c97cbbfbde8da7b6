// Long contiguous stretches of one lane. A window's vectors are added up and then folded, and a
// result with many copies is broadcast.

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kLongestChain = 32;  // vectors; then their sum moves into float64

template <class Src, class Dst>
struct Fold {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>, Q = kQuad<S>;
  using V = Reg<S>;
  using Quad = Reg<S, Q>;

  // The sums of Q stretches of `count` sources, `pitch` apart. `count` is at least W.
  JAXPOOL_INLINE static Quad fold(const Src* src, int64_t pitch, int64_t count, int64_t ahead) {
    V sums[Q];
    // The last vector ends with the stretch. Unlike a product with zero, a mask clears NaNs.
    Mask<V> lanes;
    unroll<W>([&](auto lane) JAXPOOL_LAMBDA { lanes[lane.value] = lane; });
    const Mask<V> is_new = lanes >= static_cast<Lane<Mask<V>>>(-count & (W - 1));
    unroll<Q>([&](auto q) JAXPOOL_LAMBDA {
      sums[q] = (V)((Mask<V>)load<W>(src + q * pitch + count - W) & is_new);
    });
    int64_t i = 0;
    for (; i + 2 * W < count; i += 2 * W) {
      unroll<Q>([&](auto q) JAXPOOL_LAMBDA {
        const auto two = Sums<Src, Strip<W, 2>>::from(src + q * pitch + i);
        sums[q] += two.v[0] + two.v[1];
        prefetch<1>(src + q * pitch + i, ahead);
      });
    }
    if (i + W < count) {
      unroll<Q>([&](auto q) JAXPOOL_LAMBDA { sums[q] += load<W>(src + q * pitch + i); });
    }
    transpose_quads(sums);
    unroll<Q - 1>([&](auto q) JAXPOOL_LAMBDA { sums[0] += sums[q + 1]; });
    Quad total = quad_of<0>(sums[0]);
    unroll<W / Q - 1>([&](auto q) JAXPOOL_LAMBDA { total += quad_of<q + 1>(sums[0]); });
    return total;
  }

  // One window of any length, in Q stretches at a time.
  __attribute__((noinline)) static S long_sum(const Src* src, int64_t count, int64_t ahead) {
    double total = 0;
    while (count >= Q * W) {
      const int64_t length = min(count / Q, 2 * kLongestChain * W);
      const Quad sums = fold(src, length, length, ahead ? Q * length * sizeof(Src) : 0);
      unroll<Q>([&](auto q) JAXPOOL_LAMBDA { total += sums[q.value]; });
      src += Q * length, count -= Q * length;
    }
    if (count >= W) return total + fold(src, 0, count, 0)[0];
    for (int64_t i = 0; i < count; ++i) total += load<1>(src + i)[0];
    return total;
  }

  JAXPOOL_INLINE static void fill(Dst* dst, int64_t copies, S value, int64_t ahead) {
    const V values = broadcast<V>(value);
    for (int64_t i = 0; copies < W && i < copies; ++i) store<1>(dst + i, broadcast<Quad>(value));
    if (copies < W) return;
    for (int64_t i = 0; i + 2 * W <= copies; i += 2 * W) {
      prefetch<1>(dst + i, ahead);
      store_two<W>(dst + i, values, values);
    }
    if (copies % (2 * W) > W) store<W>(dst + copies / W * W - W, values);
    store<W>(dst + copies - W, values);
  }

  static void run(const Block& block, const Table& table) {
    const Factors<S> by(block.scaling);
    const bool divides = std::is_floating_point_v<Dst> && by.divides;
    const Loop planes = block.planes;
    const int64_t dst_ahead = block.prefetching.dst_ahead;
    // Short planes lie end to end, so the next few are fetched.
    const int64_t next_planes = Q * planes.src_pitch * sizeof(Src),
                  near = block.prefetching.src_ahead;
    const int64_t src_ahead = near && next_planes < 8 * near ? max(near, next_planes) : near;
    Pacer pacer(block.prefetching.next_tile);
    const Span *const spans = table.spans, *const end = spans + table.size;
    const Src* const sources = static_cast<const Src*>(block.src);
    Dst* const results = static_cast<Dst*>(block.dst);
    for (int64_t plane = 0; plane < planes.count; plane += Q) {
      const int64_t some = min(Q, planes.count - plane);
      Quad factors = broadcast<Quad>(by.all);
      for (int q = 0; by.planes && q < some; ++q) factors[q] = by.of_plane(plane + q);
      for (const Span* span = spans; span < end; ++span) {
        const Src* src = sources + plane * planes.src_pitch + span->first;
        Dst* dst = results + plane * planes.dst_pitch + span->place;
        const int64_t count = span->count;
        pacer.did(some * ((count + span->copies) / W + 1));
        Quad sums{};
        if (table.weights || count < W) {
          for (int64_t j = 0; j < count; ++j) {
            Quad x{};
            unroll<Q>([&](auto q) JAXPOOL_LAMBDA {
              x[q.value] = load<1>(src + min(q, some - 1) * planes.src_pitch + j)[0];
            });
            sums += x * static_cast<S>(table.weights ? table.weights[span->first + j] : 1);
          }
        } else if (some == Q && count <= 2 * kLongestChain * W) {
          sums = fold(src, planes.src_pitch, count, src_ahead);
        } else {
          for (int q = 0; q < some; ++q)
            sums[q] = long_sum(src + q * planes.src_pitch, count, src_ahead);
        }
        const Quad factor = factors * static_cast<S>(span->factor);
        const Quad means = divides ? sums / factor : sums * factor;
        if (some == Q && planes.dst_pitch == 1) {
          store<Q>(dst, means);
          continue;
        }
        for (int q = 0; q < some; ++q)
          fill(dst + q * planes.dst_pitch, span->copies, means[q], dst_ahead);
      }
    }
  }
};

}  // namespace

void fold(const Block& block, const Table& table, Scratch) {
  assert(block.lanes == 1 && block.src_pitch == 1 && block.dst_pitch == 1 && table.step == 1);
  assert(!block.scaling.lanes);
  with_types<Fold>(block, table);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
