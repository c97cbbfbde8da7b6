// Reads a custom call's attributes, in the format that docs/deployment.md specifies.
#pragma once

#include <stdexcept>
#include <utility>

#include "problem.h"

namespace jaxpool {

// `Attributes` is XLA's dictionary in a handler, or Python's in `describe`. It has `contains(name)`
// and `get<T>(name)`, for a bool, an int64_t, a double or a vector of either number.
template <class Attributes>
Call read_call(DType dtype, bool backward, std::vector<int64_t> operand_shape,
               std::vector<int64_t> result_shape, bool rounds, const Attributes& attributes) {
  const auto list = [&](const char* name) {
    return attributes.template get<std::vector<int64_t>>(name);
  };
  Call call{dtype,
            backward,
            std::move(operand_shape),
            std::move(result_shape),
            list("axes"),
            list("window"),
            list("stride"),
            list("dilation"),
            list("pad_low"),
            list("pad_high"),
            attributes.template get<bool>("count_include_pad"),
            attributes.template get<double>("divisor")};
  if (attributes.contains("mode")) call.modes = list("mode");  // since format 2
  if (attributes.contains("size")) call.sizes = list("size");  // since format 3
  if (attributes.contains("tapered")) {  // since format 3, and only with a tapered window
    call.tapered = list("tapered");
    call.taps = attributes.template get<std::vector<double>>("taps");
  }
  if (rounds) {
    call.rounding = {attributes.template get<int64_t>("zero_point"),
                     attributes.template get<bool>("ties_away")};
  }
  return call;
}

// The attributes that a call for local moments adds, given the number of its results.
template <class Attributes>
Moments read_moments(bool backward, int64_t results, const Attributes& attributes) {
  const int64_t inputs = attributes.template get<int64_t>("inputs");
  if (inputs < 1 || inputs > 2 || results < 1 || results > (backward ? inputs : 5))
    throw std::invalid_argument("moments need one or two inputs, and results to match");
  return {static_cast<int>(inputs), backward ? static_cast<int>(results) : 0,
          backward ? static_cast<int>(attributes.template get<int64_t>("zero_cotangents")) : 0,
          backward ? 0 : attributes.template get<int64_t>("ddof")};
}

}  // namespace jaxpool
