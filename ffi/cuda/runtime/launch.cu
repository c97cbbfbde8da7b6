#include "cuda/kernels/dispatch.cuh"
#include "cuda/runtime/launch.h"

namespace jaxpool::cuda {

cudaError_t load_kernels() {
  // XLA calls this before every execution, so each thread remembers the device it last loaded.
  thread_local int loaded = -1;
  int device;
  cudaError_t status = cudaGetDevice(&device);
  if (status != cudaSuccess || device == loaded) return status;
  Plan plan{};
  for (DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF16}) {
    for (Kernel kernel :
         {Kernel::kStrips, Kernel::kTileOfFloats, Kernel::kTileOfDoubles, Kernel::kAnyRank}) {
      plan.dtype = dtype, plan.kernel = kernel;
      dispatch(plan, nullptr, nullptr, [&](auto function, auto&&...) {
        // Asking for its attributes loads a kernel.
        cudaFuncAttributes attributes;
        if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, function);
      });
    }
  }
  if (status == cudaSuccess) loaded = device;
  return status;
}

cudaError_t launch(const Plan& plan, const void* operand, void* result, cudaStream_t stream) {
  cudaError_t status = cudaErrorInvalidValue;
  dispatch(plan, operand, result, [&](auto kernel, auto shape, auto* src, auto* dst) {
    void* arguments[] = {&shape, &src, &dst};
    status = cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(plan.grid)), dim3(kThreads),
                              arguments, plan.shared_bytes, stream);
  });
  return status;
}

}  // namespace jaxpool::cuda
