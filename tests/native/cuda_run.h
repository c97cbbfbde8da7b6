// Runs a CUDA plan: in emulation (cuda_on_host.cc) or on a GPU (cuda_on_device.cc).
#pragma once

#include "cuda/plan/plan.h"

namespace jaxpool::test {

// The kernel gets exactly sized copies of both buffers, so that a sanitizer sees any overrun. Each
// starts `offset` bytes past a packet boundary.
void run_cuda(const cuda::Plan& plan, const void* operand, size_t operand_bytes, void* result,
              size_t result_bytes, int offset);

}  // namespace jaxpool::test
