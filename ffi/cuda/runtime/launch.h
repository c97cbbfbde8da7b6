// The one entry into device code, so that nvcc never has to compile XLA's or Python's headers.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/plan/plan.h"

namespace jaxpool::cuda {

// Loads every kernel on the current device. Otherwise the first launch of a kernel would load it.
// Loading waits for the device, so it can hang beside a running collective.
cudaError_t load_kernels();

// Queues the plan's kernel. It neither allocates nor waits, so a command buffer can record it.
cudaError_t launch(const Plan& plan, const void* operand, void* result, cudaStream_t stream);

}  // namespace jaxpool::cuda
