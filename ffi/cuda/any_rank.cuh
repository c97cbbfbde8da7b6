// More than three axes between the outer and the channel axis. These are rare, so it is plain.
#pragma once

#include "cuda/shape.cuh"

namespace jaxpool::cuda {

struct AnyRankShape {
  Axis axes[kMostAxes];
  int rank;
  bool backward;
  double scale;
  int64_t results, blocks;

  explicit AnyRankShape(const Plan& plan)
      : axes{},
        rank(static_cast<int>(plan.problem.axes.size())),
        backward(plan.problem.backward),
        scale(1 / plan.problem.divisor),
        results(plan.problem.result_elements()),
        blocks(plan.blocks) {
    for (int d = 0; d < rank; ++d) axes[d] = plan.problem.axes[d];
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    any_rank(const __grid_constant__ AnyRankShape shape, const T* __restrict__ src,
             T* __restrict__ dst) {
  for (int64_t block = blockIdx.x; block < shape.blocks; block += gridDim.x) {
    const int64_t result = block * kThreads + threadIdx.x;
    if (result >= shape.results) return;
    Taps<int64_t> taps[kMostAxes];
    int64_t tap[kMostAxes], rest = result;
    double scale = shape.scale, sum = 0;
    bool more = true;
    for (int d = shape.rank - 1; d >= 0; --d) {
      const Axis& axis = shape.axes[d];
      const int64_t i = split_off(rest, shape.backward ? axis.size : axis.windows);
      taps[d] = shape.backward ? axis.windows_of(i) : axis.cells_of(i);
      tap[d] = 0;
      more &= taps[d].count > 0;
      if (!shape.backward) scale /= axis.divisor(i);
    }
    while (more) {
      int64_t offset = 0;
      double divisor = 1;
      for (int d = 0; d < shape.rank; ++d) {
        const Axis& axis = shape.axes[d];
        const int64_t i =
            taps[d].first + tap[d] * (shape.backward ? axis.window_step : axis.dilation);
        offset = offset * (shape.backward ? axis.windows : axis.size) + i;
        if (shape.backward) divisor *= axis.divisor(i);
      }
      sum += widen<double>(src[offset]) / divisor;
      int d = shape.rank - 1;
      while (d >= 0 && ++tap[d] == taps[d].count) tap[d--] = 0;
      more = d >= 0;
    }
    dst[result] = narrow<T>(sum * scale);
  }
}

}  // namespace jaxpool::cuda
