// The extension module jaxpool._cpu.

#include "module.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <string>
#include <vector>

#include "cpu/cache.h"
#include "cpu/handler.h"
#include "cpu/isa.h"

namespace jaxpool::cpu {
namespace {

namespace nb = nanobind;

// The plan for a call, so that tests can prove which paths they reach.
nb::dict describe(const std::string& dtype, bool backward, std::vector<int64_t> operand_shape,
                  std::vector<int64_t> result_shape, const nb::dict& attributes) {
  const std::map<std::string, DType> dtypes = {{"float32", DType::kF32},
                                               {"float64", DType::kF64},
                                               {"bfloat16", DType::kBF16},
                                               {"float16", DType::kF16},
                                               {"uint8", DType::kU8}};
  const auto list = [&](const char* name) {
    return nb::cast<std::vector<int64_t>>(attributes[name].attr("tolist")());
  };
  const auto schedules = schedules_for(
      make_problem({dtypes.at(dtype), backward, operand_shape, result_shape, list("axes"),
                    list("window"), list("stride"), list("dilation"), list("pad_low"),
                    list("pad_high"), nb::cast<bool>(attributes["count_include_pad"]),
                    nb::cast<double>(attributes["divisor"]), list("mode")}));
  const Schedule& schedule = schedules->front();
  nb::list steps;
  for (const Step& step : schedule.plan.steps) steps.append(step.end - step.begin);
  nb::dict description;
  description["axes_by_step"] = steps;
  description["kernels"] = schedule.kernels;
  description["tiles"] = schedule.tiles;
  description["kinds"] = schedule.kinds.size();
  description["in_parts"] = schedules->size() > 1;
  return description;
}

}  // namespace
}  // namespace jaxpool::cpu

NB_MODULE(_cpu, module) {
  jaxpool::export_handlers(module, JaxpoolCpuForward, JaxpoolCpuBackward);
  module.attr("weighted_forward") =
      nanobind::capsule(reinterpret_cast<void*>(JaxpoolCpuWeightedForward));
  module.attr("weighted_backward") =
      nanobind::capsule(reinterpret_cast<void*>(JaxpoolCpuWeightedBackward));
  module.attr("INSTRUCTION_SET") = jaxpool::cpu::instruction_set().name;
  module.def("describe", jaxpool::cpu::describe);
}
