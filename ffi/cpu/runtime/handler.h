// The XLA FFI handlers for the CPU.
#pragma once

#include "xla/ffi/api/ffi.h"

XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuForward);
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuBackward);

// These also take the weights, their totals and a fill value.
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuWeightedForward);
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuWeightedBackward);
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuMomentsForward);
XLA_FFI_DECLARE_HANDLER_SYMBOL(JaxpoolCpuMomentsBackward);
