// Finds the kernel that a plan names. The GPU and the host emulation both go through here.
#pragma once

#include "cuda/kernels/any_rank.cuh"
#include "cuda/kernels/strips.cuh"
#include "cuda/kernels/tile.cuh"

namespace jaxpool::cuda {

template <class T, class Launch>
void dispatch_for(const Plan& plan, const void* operand, void* result, Launch launch) {
  const T* src = static_cast<const T*>(operand);
  T* dst = static_cast<T*>(result);
  if (plan.kernel == Kernel::kAnyRank) return launch(any_rank<T>, plan.any_rank, src, dst);
  if constexpr (sizeof(T) < 8) {
    if (plan.kernel == Kernel::kStrips) return launch(pool_strips<T>, plan.strips, src, dst);
    if (plan.kernel == Kernel::kTileOfFloats)
      return launch(pool_tile<T, float>, plan.tile, src, dst);
  }
  launch(pool_tile<T, double>, plan.tile, src, dst);
}

// Calls launch(kernel, arguments...).
template <class Launch>
void dispatch(const Plan& plan, const void* operand, void* result, Launch launch) {
  switch (plan.dtype) {
    case DType::kF32:
      return dispatch_for<float>(plan, operand, result, launch);
    case DType::kF64:
      return dispatch_for<double>(plan, operand, result, launch);
    case DType::kBF16:
      return dispatch_for<__nv_bfloat16>(plan, operand, result, launch);
    default:  // kF16, since the planner refuses 8-bit types
      return dispatch_for<__half>(plan, operand, result, launch);
  }
}

}  // namespace jaxpool::cuda
