// Just enough of CUDA's execution model to run the kernels' own source on the host.
//
// Each thread of a block is a fiber, which runs until it meets a barrier.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#undef __launch_bounds__
#undef __grid_constant__
#define __launch_bounds__(...)
#define __grid_constant__

namespace jaxpool::cuda {

struct Coordinate {
  unsigned x;
};
extern Coordinate threadIdx, blockIdx, gridDim;

void __syncthreads();
char* shared_memory();

// A copy fills its destination with garbage, and takes effect only when its thread waits for it.
void __pipeline_memcpy_async(void* to, const void* from, size_t bytes);
inline void __pipeline_commit() {}
void __pipeline_wait_prior(size_t);

using std::fabs, std::fma;

// Runs `kernel` for every thread of the grid. `reverse` runs the threads of a block last to first,
// since a missing barrier may show in only one of the two orders.
void emulate(unsigned grid, unsigned threads, int shared_bytes, bool reverse,
             const std::function<void()>& kernel);

}  // namespace jaxpool::cuda
