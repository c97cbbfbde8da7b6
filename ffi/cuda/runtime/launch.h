// The one entry into device code, so that nvcc never has to compile XLA's or Python's headers.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/plan/plan.h"

namespace jaxpool::cuda {

// Loads every kernel on the current device. A launch would otherwise load its own, which waits for
// the device, and so for any collective that is running there.
cudaError_t load_kernels();

// Queues the plan's kernel. It neither allocates nor waits, so a command buffer can record it.
cudaError_t launch(const Plan& plan, const void* operand, void* result, cudaStream_t stream);

}  // namespace jaxpool::cuda
