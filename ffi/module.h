// What both extension modules share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "problem.h"
#include "xla/ffi/api/c_api.h"

namespace jaxpool {

inline nanobind::capsule capsule_of(XLA_FFI_Handler* handler) {
  return nanobind::capsule(reinterpret_cast<void*>(handler));
}

// The problem that a handler would be given, from Python's form of the attributes.
inline Problem problem_of(const std::string& dtype, bool backward,
                          std::vector<int64_t> operand_shape, std::vector<int64_t> result_shape,
                          const nanobind::dict& attributes) {
  const std::map<std::string, DType> dtypes = {{"float32", DType::kF32},
                                               {"float64", DType::kF64},
                                               {"bfloat16", DType::kBF16},
                                               {"float16", DType::kF16},
                                               {"uint8", DType::kU8}};
  const auto list = [&](const char* name) {
    return nanobind::cast<std::vector<int64_t>>(attributes[name].attr("tolist")());
  };
  std::optional<Rounding> rounding;
  if (attributes.contains("zero_point")) {
    rounding = {nanobind::cast<int64_t>(attributes["zero_point"].attr("item")()),
                nanobind::cast<bool>(attributes["ties_away"])};
  }
  return make_problem({dtypes.at(dtype), backward, operand_shape, result_shape, list("axes"),
                       list("window"), list("stride"), list("dilation"), list("pad_low"),
                       list("pad_high"), nanobind::cast<bool>(attributes["count_include_pad"]),
                       nanobind::cast<double>(attributes["divisor"]), list("mode"), rounding});
}

}  // namespace jaxpool
