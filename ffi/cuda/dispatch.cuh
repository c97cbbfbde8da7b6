// Finds the kernel that a plan names. The GPU and the host emulation both go through here.
#pragma once

#include "cuda/any_rank.cuh"
#include "cuda/gather.cuh"
#include "cuda/reduce.cuh"
#include "cuda/rows.cuh"

namespace jaxpool::cuda {

template <class T, class Index, class S, int V, class Launch>
void dispatch_vector(const Plan& plan, const T* src, T* dst, Launch launch) {
  if (plan.kind == Kind::kReduce) {
    launch(reduce<T, Index, S, V>, ReduceShape<Index>(plan), src, dst);
  } else if (plan.kind == Kind::kStrip) {
    launch(gather<T, Index, S, V, kStripResults>, GatherShape<Index>(plan), src, dst);
  } else {
    launch(gather<T, Index, S, V, 1>, GatherShape<Index>(plan), src, dst);
  }
}

template <class T, class Index, class S, class Launch>
void dispatch_kind(const Plan& plan, const T* src, T* dst, Launch launch) {
  if (plan.kind == Kind::kRows) {
    launch(pool_rows<T, Index, S>, RowsShape<Index>(plan), src, dst);
  } else if (plan.vector > 1) {
    dispatch_vector<T, Index, S, 16 / sizeof(T)>(plan, src, dst, launch);
  } else {
    dispatch_vector<T, Index, S, 1>(plan, src, dst, launch);
  }
}

template <class T, class Launch>
void dispatch_width(const Plan& plan, const void* operand, void* result, Launch launch) {
  using S = std::conditional_t<sizeof(T) == 8, double, float>;
  const T* src = static_cast<const T*>(operand);
  T* dst = static_cast<T*>(result);
  if (plan.kind == Kind::kAnyRank) return launch(any_rank<T>, AnyRankShape(plan), src, dst);
  if (plan.width == Width::kNarrow) return dispatch_kind<T, int32_t, S>(plan, src, dst, launch);
  if (plan.width == Width::kWide) return dispatch_kind<T, int64_t, S>(plan, src, dst, launch);
  dispatch_kind<T, int64_t, double>(plan, src, dst, launch);
}

// Calls launch(kernel, arguments...).
template <class Launch>
void dispatch(const Plan& plan, const void* operand, void* result, Launch launch) {
  switch (plan.problem.dtype) {
    case DType::kF32:
      return dispatch_width<float>(plan, operand, result, launch);
    case DType::kF64:
      return dispatch_width<double>(plan, operand, result, launch);
    case DType::kBF16:
      return dispatch_width<__nv_bfloat16>(plan, operand, result, launch);
    default:  // the handler refuses 8-bit numbers
      return dispatch_width<__half>(plan, operand, result, launch);
  }
}

}  // namespace jaxpool::cuda
