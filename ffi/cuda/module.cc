// The extension module jaxpool._cuda, and its XLA FFI handlers.

#include "module.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "binding.h"
#include "cuda/launch.h"

namespace jaxpool::cuda {
namespace {

struct Gpu {
  using Context = ffi::PlatformStream<cudaStream_t>;
  using Value = cudaStream_t;
  using Status = ffi::Error;

  static ffi::Error finish(ffi::Error error) { return error; }

  static ffi::Error run(cudaStream_t stream, Problem problem, const void* operand, void* result) {
    const auto is_plain = [](const Axis& axis) { return axis.mode == Mode::kPlain; };
    if (is_byte(problem.dtype) ||
        !std::all_of(problem.axes.begin(), problem.axes.end(), is_plain)) {
      throw std::invalid_argument("the CUDA kernels take neither modes nor 8-bit buffers");
    }
    const bool aligned =
        (reinterpret_cast<uintptr_t>(operand) | reinterpret_cast<uintptr_t>(result)) % 16 == 0;
    const cudaError_t status =
        launch(make_plan(std::move(problem), aligned), operand, result, stream);
    if (status == cudaSuccess) return ffi::Error::Success();
    return ffi::Error::Internal(std::string("jaxpool: a CUDA launch failed: ") +
                                cudaGetErrorString(status));
  }
};

XLA_FFI_DEFINE_HANDLER(kForward, (handle<Gpu, false>), bind<Gpu>(),
                       {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER(kBackward, (handle<Gpu, true>), bind<Gpu>(),
                       {ffi::Traits::kCmdBufferCompatible});

}  // namespace
}  // namespace jaxpool::cuda

NB_MODULE(_cuda, module) {
  jaxpool::export_handlers(module, jaxpool::cuda::kForward, jaxpool::cuda::kBackward);
  module.attr("TOOLKIT") =
      nanobind::str("CUDA {}.{}").format(CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}
