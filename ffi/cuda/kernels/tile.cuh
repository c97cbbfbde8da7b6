// The general kernel. A block loads a tile of sources into shared memory, sums it there
// along one axis after another, and stores the results. T is the arrays' type, and S that of sums.
#pragma once

#include "cuda/kernels/rolling_3x3.cuh"

namespace jaxpool::cuda {

// Writes axis d of this block's Placement.
__device__ inline void locate_tile(const Tile& tile, int d) {
  const TiledAxis& a = tile.axes[d];
  const int result = static_cast<int>(blockIdx.x) / a.inner_tiles % a.tiles * a.tile_results;
  const int lowest = tile.backward ? a.axis.lowest_window(result) : a.axis.lowest_cell(result);
  const int source = a.tile_sources == a.sources ? 0 : min(lowest, a.sources - 1);
  if (d == 0) store(placement().zeros, uint4{});
  placement().axes[d] = {source * a.src_pitch,
                         result * a.dst_pitch,
                         source,
                         min(a.tile_sources, a.sources - source),
                         result,
                         min(a.tile_results, a.results - result)};
}

// The kernel only just fits the registers that kResidentBlocks allows. On these architectures it
// would spill, so they run one block fewer, with more registers each.
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ < 900 || __CUDA_ARCH__ == 1000)
constexpr int kResidentTiles = kResidentBlocks - 1;
#else
constexpr int kResidentTiles = kResidentBlocks;
#endif

template <class T, class S>
__global__ void __launch_bounds__(kThreads, kResidentTiles)
    pool_tile(const __grid_constant__ Tile tile, const T* src, T* dst) {
  if (threadIdx.x < kRank) locate_tile(tile, threadIdx.x);
  __syncthreads();
#pragma unroll
  for (const auto& axis : placement().axes) src += axis.src, dst += axis.dst;

  start_loading(tile, src);
  if (tile.table_size) tabulate_divisors<S>(tile);
  __pipeline_wait_prior(0);
  if constexpr (sizeof(T) != sizeof(S)) {
    __syncthreads();
    widen<T, S>(tile);
  }

#pragma unroll 1
  for (int p = 0; p < tile.pass_count; ++p) {
    const Pass& pass = tile.passes[p];
    __syncthreads();
    if (static_cast<int>(threadIdx.x) >= pass.items) continue;
    const int from = pass.src + (pass.src_is_result ? phase_of(dst) : phase_of(src)) * sizeof(S);
    const int to = pass.dst + (pass.dst_is_result ? phase_of(dst) : phase_of(src)) * sizeof(S);
    if (sizeof(S) == 4 && pass.kind == kRolling3x3) {
      pool_rolling_3x3(tile, pass.items, shared<char>(from), shared<char>(to));
    } else if (pass.is_vector) {
      run_pass<S, kPacketBytes / sizeof(S)>(tile, pass, shared<char>(from & -kPacketBytes),
                                            shared<char>(to & -kPacketBytes));
    } else {
      run_pass<S, 1>(tile, pass, shared<char>(from), shared<char>(to));
    }
  }
  __syncthreads();
  if (sizeof(T) > 2 && tile.divides_on_store) return store_means<true, T, S>(tile, dst);
  store_means<false, T, S>(tile, dst);
}

}  // namespace jaxpool::cuda
