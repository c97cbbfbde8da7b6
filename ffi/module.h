// What both extension modules export.
#pragma once

#include <nanobind/nanobind.h>

#include "xla/ffi/api/c_api.h"

namespace jaxpool {

inline void export_handlers(nanobind::module_& module, XLA_FFI_Handler* forward,
                            XLA_FFI_Handler* backward) {
  module.attr("JAXLIB_VERSION") = JAXPOOL_JAXLIB_VERSION;  // whose headers the build used
  module.attr("forward") = nanobind::capsule(reinterpret_cast<void*>(forward));
  module.attr("backward") = nanobind::capsule(reinterpret_cast<void*>(backward));
}

}  // namespace jaxpool
