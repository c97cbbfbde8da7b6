// The extension module jaxpool._cuda.

#include "module.h"

#include "cuda/plan/plan.h"
#include "cuda/runtime/handler.h"

namespace jaxpool::cuda {
namespace {

namespace nb = nanobind;

// The plan for a call. The lowering asks whether it is efficient, and the estimate executes it.
nb::dict describe(const std::string& dtype, bool backward, std::vector<int64_t> operand_shape,
                  std::vector<int64_t> result_shape, const nb::dict& attributes) {
  const Plan plan =
      make_plan(problem_of(dtype, backward, operand_shape, result_shape, attributes), true);
  const char* kernels[] = {"strips", "tile of floats", "tile of doubles", "any rank"};
  const char* kinds[] = {"loop", "scan", "strided scan", "divide", "register scan", "rolling 3x3"};
  nb::list passes;
  for (const Pass* p = plan.tile.passes; p < plan.tile.passes + plan.tile.pass_count; ++p)
    passes.append(p->kind < kLoop ? "unrolled" : kinds[p->kind - kLoop]);
  nb::dict description;
  description["kernel"] = kernels[static_cast<int>(plan.kernel)];
  description["passes"] = passes;
  description["blocks"] = plan.grid;
  description["shared_bytes"] = plan.shared_bytes;
  description["is_efficient"] = plan.is_efficient;
  description["arguments"] = plan.kernel == Kernel::kStrips
                                 ? nb::bytes(&plan.strips, sizeof plan.strips)
                                 : nb::bytes(&plan.tile, sizeof plan.tile);
  return description;
}

nb::dict stages_of(XLA_FFI_Handler* execute) {
  nb::dict stages;
  stages["initialize"] = capsule_of(JaxpoolCudaInitialize), stages["execute"] = capsule_of(execute);
  return stages;
}

}  // namespace
}  // namespace jaxpool::cuda

NB_MODULE(_cuda, module) {
  module.attr("JAXLIB_VERSION") = JAXPOOL_JAXLIB_VERSION;  // whose headers the build used
  module.attr("forward") = jaxpool::cuda::stages_of(JaxpoolCudaForward);
  module.attr("backward") = jaxpool::cuda::stages_of(JaxpoolCudaBackward);
  module.attr("TOOLKIT") = CUDART_VERSION;
  module.attr("ARCHITECTURES") = JAXPOOL_ARCHITECTURES;
  module.def("describe", jaxpool::cuda::describe);
  // What a program would fail with on this machine, or "".
  module.def("loading_error", [] { return std::string(jaxpool::cuda::initialize().message()); });
  module.def("message_of", [](int status) {
    return std::string(jaxpool::cuda::error_of(static_cast<cudaError_t>(status)).message());
  });
}
