// What both extension modules share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "attributes.h"
#include "xla/ffi/api/c_api.h"

namespace jaxpool {

inline nanobind::capsule capsule_of(XLA_FFI_Handler* handler) {
  return nanobind::capsule(reinterpret_cast<void*>(handler));
}

// The attributes as jaxpool/_lowering/custom_call.py makes them: NumPy values and Python bools.
struct PythonAttributes {
  const nanobind::dict& dictionary;

  bool contains(const char* name) const { return dictionary.contains(name); }

  template <class T>
  T get(const char* name) const {
    const nanobind::object value = dictionary[name];
    return nanobind::cast<T>(nanobind::hasattr(value, "tolist") ? value.attr("tolist")() : value);
  }
};

// The problem that a handler would be given for these shapes and attributes.
inline Problem problem_of(const std::string& dtype, bool backward,
                          std::vector<int64_t> operand_shape, std::vector<int64_t> result_shape,
                          const nanobind::dict& attributes) {
  const std::map<std::string, DType> dtypes = {{"float32", DType::kF32},   {"float64", DType::kF64},
                                               {"bfloat16", DType::kBF16}, {"float16", DType::kF16},
                                               {"int8", DType::kI8},       {"uint8", DType::kU8}};
  const PythonAttributes read{attributes};
  Call call = read_call(dtypes.at(dtype), backward, operand_shape, result_shape,
                        attributes.contains("zero_point"), read);
  if (attributes.contains("inputs")) call.moments = read_moments(backward, 1, read);
  return make_problem(call);
}

}  // namespace jaxpool
