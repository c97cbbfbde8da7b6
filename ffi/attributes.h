// Reads a custom call's attributes, in the format that docs/deployment.md specifies.
#pragma once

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

}  // namespace jaxpool
