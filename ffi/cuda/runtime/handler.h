// The XLA FFI handlers for CUDA.
#pragma once

#include <cuda_runtime_api.h>

#include "xla/ffi/api/ffi.h"

XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCudaForward);
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCudaBackward);

// XLA runs this for each call before it executes any part of the program.
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCudaInitialize);

namespace jaxpool::cuda {
xla::ffi::Error error_of(cudaError_t status);  // with its remedy, if one is known
xla::ffi::Error initialize();
}  // namespace jaxpool::cuda
