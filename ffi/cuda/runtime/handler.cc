#include "cuda/runtime/handler.h"

#include <string>

#include "binding.h"
#include "cuda/runtime/launch.h"
#include "plan_cache.h"

namespace jaxpool::cuda {
namespace {

std::shared_ptr<const Plan> plan_for(const Problem& problem, bool aligned) {
  Key key = key_of(problem);
  key.second.push_back(aligned);
  return cached_plan<Plan>(key, [&] {
    return std::pair(std::make_shared<Plan>(make_plan(problem, aligned)), sizeof(Plan));
  });
}

struct Gpu {
  using Context = ffi::PlatformStream<cudaStream_t>;
  using Value = cudaStream_t;
  using Status = ffi::Error;

  static ffi::Error finish(ffi::Error error) { return error; }

  static ffi::Error run(cudaStream_t stream, Problem problem, const void* operand, void* result) {
    const uintptr_t addresses =
        reinterpret_cast<uintptr_t>(operand) | reinterpret_cast<uintptr_t>(result);
    return error_of(
        launch(*plan_for(problem, addresses % kPacketBytes == 0), operand, result, stream));
  }
};

std::string toolkit() {
  return "CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
         std::to_string(CUDART_VERSION % 1000 / 10);
}

}  // namespace

ffi::Error error_of(cudaError_t status) {
  if (status == cudaSuccess) return ffi::Error::Success();
  const std::string instead = ", or pass implementation=\"xla\".";
  std::string message = std::string("jaxpool: ") + cudaGetErrorString(status) + ".";
  if (status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorCallRequiresNewerDriver) {
    message +=
        " The kernels were built with " + toolkit() +
        ". Install an NVIDIA driver that supports it, or rebuild jaxpool with an older nvcc" +
        instead;
  } else if (status == cudaErrorNoKernelImageForDevice ||
             status == cudaErrorInvalidDeviceFunction) {
    message += " Rebuild jaxpool for this GPU with -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=native" +
               instead;
  }
  return ffi::Error::Internal(message);
}

ffi::Error initialize() { return error_of(load_kernels()); }

}  // namespace jaxpool::cuda

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCudaForward, (jaxpool::handle<jaxpool::cuda::Gpu, false>),
                              jaxpool::bind<jaxpool::cuda::Gpu>(),
                              {xla::ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCudaBackward, (jaxpool::handle<jaxpool::cuda::Gpu, true>),
                              jaxpool::bind<jaxpool::cuda::Gpu>(),
                              {xla::ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    JaxpoolCudaInitialize, [](auto&&...) { return jaxpool::cuda::initialize(); },
    xla::ffi::Ffi::BindInitialize().RemainingArgs().RemainingRets().Attrs(),
    {xla::ffi::Traits::kCmdBufferCompatible});
