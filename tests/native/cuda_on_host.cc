#include <vector>

#include "cuda_emulation.h"
#include "cuda_run.h"

// The kernels come last, since they need the emulation.
#include "cuda/kernels/dispatch.cuh"

void jaxpool::test::run_cuda(const cuda::Plan& plan, const void* operand, size_t operand_bytes,
                             void* result, size_t result_bytes, int offset) {
  static int runs = 0;
  std::vector<char> from(offset + operand_bytes), to(offset + result_bytes);
  std::memcpy(&from[offset], operand, operand_bytes),
      std::memcpy(&to[offset], result, result_bytes);
  cuda::dispatch(plan, &from[offset], &to[offset],
                 [&](auto kernel, const auto& shape, auto* src, auto* dst) {
                   cuda::emulate(plan.grid, cuda::kThreads, plan.shared_bytes, ++runs / 7 % 2,
                                 [&] { kernel(shape, src, dst); });
                 });
  std::memcpy(result, &to[offset], result_bytes);
}
