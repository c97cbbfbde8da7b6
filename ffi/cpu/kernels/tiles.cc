// Windows of 2, 4 or 8 that tile a row of one lane: the commonest poolings, channels first. They
// are halved or doubled in registers, on their way from the operand to the result.

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// Each strip has U vectors of windows, and so K * U of cells. R is 0 for any number of rows.
template <class Src, class Dst, int K, int U, int R>
struct Tiles {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>, n = U * W;
  using V = Reg<S>;
  using Windows = Sums<S, Strip<W, U>>;
  using Cells = Sums<Src, Strip<W, K * U>>;

  template <int kCount>
  JAXPOOL_INLINE static void repeat(V v, Dst* to) {
    if constexpr (kCount == 2) {
      store_split<W>(to, v, v);
    } else {
      repeat<kCount / 2>(shuffle<Zip<0>>(v, v), to);
      repeat<kCount / 2>(shuffle<Zip<1>>(v, v), to + kCount / 2 * W);
    }
  }

  template <bool kBackward>
  __attribute__((noinline)) static void run(const Block& block, int64_t windows) {
    const Loop planes = block.planes;
    const Factors<S> by(block.scaling);
    const int64_t rows = R ? R : kBackward ? block.rows.results : block.rows.sources;
    const int64_t* offsets = kBackward ? block.rows.dst : block.rows.src;
    const int64_t second = rows > 1 ? offsets[1] : 0;
    const int64_t src_ahead = block.prefetching.src_ahead;
    const int64_t dst_ahead = block.prefetching.dst_ahead;
    Pacer pacer(block.prefetching.next_tile);
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      const Src* src = static_cast<const Src*>(block.src) + plane * planes.src_pitch;
      Dst* dst = static_cast<Dst*>(block.dst) + plane * planes.dst_pitch;
      pacer.did(windows * K * rows / W);
      const Windows factors = Windows::filled(by.of_plane(plane));
      for (int64_t next = 0; next < windows; next += n) {
        const int64_t i = min(next, windows - n);
        if constexpr (kBackward) {
          Windows means;
          unroll<U>([&](auto u)
                        JAXPOOL_LAMBDA { means.v[u] = load<W>(src + i + u * W) * factors.v[u]; });
          prefetch<1>(src + i, src_ahead);
          for (int64_t r = 0; r < rows; ++r) {
            Dst* to = dst + K * i + (R == 2 ? r * second : offsets[r]);
            prefetch<K * n * sizeof(Dst)>(to, dst_ahead);
            unroll<U>([&](auto u) JAXPOOL_LAMBDA { repeat<K>(means.v[u], to + u * K * W); });
          }
        } else {
          const auto row = [&](int64_t offset) JAXPOOL_LAMBDA {
            prefetch<K * n * sizeof(Src)>(src + K * i + offset, src_ahead);
            return Cells::from(src + K * i + offset);
          };
          Cells cells = row(0);
          for (int64_t r = 1; r < rows; ++r) cells += row(R == 2 ? second : offsets[r]);
          Windows sums;
          unroll<U>([&](auto u) JAXPOOL_LAMBDA {
            sums.v[u] = sum_cells<K, Cells::kSplit>(cells.v + u * K);
          });
          prefetch<1>(dst + i, dst_ahead);
          sums.scaled(factors, std::is_floating_point_v<Dst> && by.divides).to(dst + i);
        }
      }
    }
  }
};

template <class Src, class Dst>
struct AnyTiles {
  template <bool kBackward>
  static void choose(const Block& block, int64_t window, int64_t windows) {
    const bool fills_two = windows >= 2 * kWidth<Sum<Src>>;
    if (window == 8) return Tiles<Src, Dst, 8, 1, 0>::template run<kBackward>(block, windows);
    if (window == 4) return Tiles<Src, Dst, 4, 1, 0>::template run<kBackward>(block, windows);
    if (!fills_two) return Tiles<Src, Dst, 2, 1, 0>::template run<kBackward>(block, windows);
    if (block.rows.sources * block.rows.results == 2) {
      return Tiles<Src, Dst, 2, 2, 2>::template run<kBackward>(block, windows);
    }
    Tiles<Src, Dst, 2, 2, 0>::template run<kBackward>(block, windows);
  }

  static void run(const Block& block, const Grid& grid) {
    assert(min(grid.sources, grid.results) >= kWidth<Sum<Src>>);
    grid.backward ? choose<true>(block, grid.window, grid.sources)
                  : choose<false>(block, grid.window, grid.results);
  }
};

}  // namespace

void tiles(const Block& block, const Grid& grid, Scratch) {
  assert(block.lanes == 1 && grid.window == grid.stride && !block.scaling.lanes);
  assert((grid.backward ? block.rows.sources : block.rows.results) == 1);
  with_types<AnyTiles>(block, grid);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
