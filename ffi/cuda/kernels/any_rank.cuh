// The fallback kernel, for calls that fit no tile. Each result visits all its taps, in float64.
#pragma once

#include "cuda/kernels/device.cuh"
#include "cuda/plan/plan.h"

namespace jaxpool::cuda {

// Sums the taps of `result` that fall to this member of its group of threads. Going forward, it
// also multiplies `divisor` by the window's own.
template <class T>
__device__ inline double partial_sum(const AnyRank& shape, int64_t result, int member, const T* src,
                                     double& divisor) {
  Taps<int64_t> taps[kMostAxes];
  int64_t tap[kMostAxes];
  const auto start = [&](int d) { return d == shape.split_axis ? member : 0; };
  bool more = true;
  for (int d = shape.rank - 1; d >= 0; --d) {
    const auto& axis = shape.axes[d];
    const int64_t i = split_off(result, shape.backward ? axis.size : axis.windows);
    taps[d] = shape.backward ? axis.windows_of(i) : axis.cells_of(i);
    more &= (tap[d] = start(d)) < taps[d].count;
    if (!shape.backward) divisor *= axis.divisor(i);
  }
  double sum = 0;
  while (more) {
    int64_t offset = 0;
    double source_divisor = 1;
    for (int d = 0; d < shape.rank; ++d) {
      const auto& axis = shape.axes[d];
      const int64_t i =
          taps[d].first + tap[d] * (shape.backward ? axis.window_step : axis.dilation);
      offset = offset * (shape.backward ? axis.windows : axis.size) + i;
      if (shape.backward) source_divisor *= axis.divisor(i);
    }
    sum += convert<double>(src[offset]) / source_divisor;
    int d = shape.rank - 1;
    for (; d >= 0 && (tap[d] += d == shape.split_axis ? shape.group : 1) >= taps[d].count; --d)
      tap[d] = start(d);
    more = d >= 0;
  }
  return sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    any_rank(const __grid_constant__ AnyRank shape, const T* src, T* dst) {
  const int thread = threadIdx.x, member = thread % shape.group,
            results_per_block = kThreads / shape.group;
  for (int64_t first = int64_t{blockIdx.x} * results_per_block; first < shape.results;
       first += int64_t{gridDim.x} * results_per_block) {
    const int64_t result = first + thread / shape.group;
    double divisor = shape.divisor;
    double* const sums = shared<double>(0) + thread;
    *sums = result < shape.results ? partial_sum(shape, result, member, src, divisor) : 0;
    for (int half = shape.group / 2; half > 0; half /= 2) {
      __syncthreads();
      if (member < half) *sums += sums[half];
    }
    if (member == 0 && result < shape.results) dst[result] = convert<T>(*sums / divisor);
    __syncthreads();
  }
}

}  // namespace jaxpool::cuda
