#include <cstdio>
#include <cstdlib>

#include "cuda/runtime/launch.h"
#include "cuda_run.h"

static void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

static char* on_device(const void* data, size_t bytes, int offset) {
  char* memory;
  require(cudaMalloc(reinterpret_cast<void**>(&memory), offset + bytes));
  require(cudaMemcpy(memory + offset, data, bytes, cudaMemcpyHostToDevice));
  return memory;
}

void jaxpool::test::run_cuda(const cuda::Plan& plan, const void* operand, size_t operand_bytes,
                             void* result, size_t result_bytes, int offset) {
  char *from = on_device(operand, operand_bytes, offset),
       *to = on_device(result, result_bytes, offset);
  require(cuda::launch(plan, from + offset, to + offset, nullptr));
  require(cudaMemcpy(result, to + offset, result_bytes, cudaMemcpyDeviceToHost));
  require(cudaFree(from)), require(cudaFree(to));
}
