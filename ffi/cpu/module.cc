// The extension module jaxpool._cpu.

#include "module.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <string>
#include <vector>

#include "cpu/handler.h"
#include "cpu/isa.h"
#include "cpu/plan.h"

namespace jaxpool::cpu {
namespace {

namespace nb = nanobind;

// The plan for a call, so that tests can prove which paths they reach.
nb::dict describe(const std::string& dtype, bool backward, std::vector<int64_t> operand_shape,
                  std::vector<int64_t> result_shape, const nb::dict& attributes) {
  const std::map<std::string, DType> dtypes = {{"float32", DType::kF32},
                                               {"float64", DType::kF64},
                                               {"bfloat16", DType::kBF16},
                                               {"float16", DType::kF16}};
  const auto list = [&](const char* name) {
    return nb::cast<std::vector<int64_t>>(attributes[name].attr("tolist")());
  };
  const std::vector<Plan> plans = make_plans(
      make_problem({dtypes.at(dtype), backward, operand_shape, result_shape, list("axes"),
                    list("window"), list("stride"), list("dilation"), list("pad_low"),
                    list("pad_high"), nb::cast<bool>(attributes["count_include_pad"]),
                    nb::cast<double>(attributes["divisor"])}),
      instruction_set());
  nb::list steps;
  for (const Step& step : plans[0].steps) {
    const int axes = step.end - step.begin;
    steps.append(axes ? step.kernel->name + (axes > 1 ? std::to_string(axes) : "") : "copy");
  }
  nb::dict description;
  description["steps"] = steps;
  description["tile"] = plans[0].tile;
  description["tiles"] = plans[0].tiles;
  description["in_parts"] = plans.size() > 1;
  constexpr const char* kPrefetches[] = {"nothing", "ahead", "next tile"};
  description["prefetches"] = kPrefetches[static_cast<int>(plans[0].prefetch)];
  return description;
}

}  // namespace
}  // namespace jaxpool::cpu

NB_MODULE(_cpu, module) {
  jaxpool::export_handlers(module, JaxpoolCpuForward, JaxpoolCpuBackward);
  module.attr("INSTRUCTION_SET") = jaxpool::cpu::instruction_set().name;
  module.def("describe", jaxpool::cpu::describe);
}
