// The extension module jaxpool._cpu.

#include "module.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/string_view.h>

#include <string>
#include <vector>

#include "cpu/runtime/cache.h"
#include "cpu/runtime/handler.h"
#include "cpu/runtime/isa.h"

namespace jaxpool::cpu {
namespace {

namespace nb = nanobind;

// The plan for a call, so that tests can prove which paths they reach.
nb::dict describe(const std::string& dtype, bool backward, std::vector<int64_t> operand_shape,
                  std::vector<int64_t> result_shape, const nb::dict& attributes) {
  const auto schedules =
      schedules_for(problem_of(dtype, backward, operand_shape, result_shape, attributes));
  const Schedule& schedule = schedules->front();
  nb::list steps;
  for (const Step& step : schedule.plan.steps) steps.append(step.end - step.begin);
  nb::dict description;
  description["axes_by_step"] = steps;
  description["kernels"] = schedule.kernels;
  description["tile"] = schedule.plan.tile;
  description["tiles"] = schedule.tiles;
  description["kinds"] = schedule.kinds.size();
  description["in_parts"] = schedules->size() > 1;
  return description;
}

}  // namespace
}  // namespace jaxpool::cpu

NB_MODULE(_cpu, module) {
  module.attr("JAXLIB_VERSION") = JAXPOOL_JAXLIB_VERSION;  // whose headers the build used
  module.attr("forward") = jaxpool::capsule_of(JaxpoolCpuForward);
  module.attr("backward") = jaxpool::capsule_of(JaxpoolCpuBackward);
  module.attr("weighted_forward") = jaxpool::capsule_of(JaxpoolCpuWeightedForward);
  module.attr("weighted_backward") = jaxpool::capsule_of(JaxpoolCpuWeightedBackward);
  module.attr("moments_forward") = jaxpool::capsule_of(JaxpoolCpuMomentsForward);
  module.attr("moments_backward") = jaxpool::capsule_of(JaxpoolCpuMomentsBackward);
  module.attr("INSTRUCTION_SET") = jaxpool::cpu::instruction_set().name;
  module.def("describe", jaxpool::cpu::describe);
}
