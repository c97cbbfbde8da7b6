// The signature of the custom calls, shared by the CPU and CUDA handlers.
#pragma once

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "attributes.h"
#include "xla/ffi/api/ffi.h"

namespace jaxpool {

namespace ffi = xla::ffi;

inline DType dtype_of(const ffi::AnyBuffer& buffer) {
  switch (buffer.element_type()) {
    case ffi::F32:
      return DType::kF32;
    case ffi::F64:
      return DType::kF64;
    case ffi::BF16:
      return DType::kBF16;
    case ffi::F16:
      return DType::kF16;
    case ffi::S8:
      return DType::kI8;
    case ffi::U8:
      return DType::kU8;
    default:
      throw std::invalid_argument(
          "buffers must be float32, float64, bfloat16, float16, int8 or uint8");
  }
}

using Ints = ffi::Span<const int64_t>;
inline std::vector<int64_t> copy(Ints span) { return {span.begin(), span.end()}; }

struct XlaAttributes {
  const ffi::Dictionary& dictionary;

  bool contains(const char* name) const { return dictionary.contains(name); }

  template <class T>
  T get(const char* name) const {
    if constexpr (std::is_arithmetic_v<T>) {
      if (const auto value = dictionary.get<T>(name)) return *value;
    } else {
      if (const auto span = dictionary.get<ffi::Span<const typename T::value_type>>(name))
        return T(span->begin(), span->end());
    }
    throw std::invalid_argument(std::string(name) + " is missing, or has the wrong type");
  }
};

inline Call call_of(const ffi::AnyBuffer& operand, const ffi::AnyBuffer& result,
                    const ffi::Dictionary& attributes, bool backward) {
  Call call =
      read_call(dtype_of(operand), backward, copy(operand.dimensions()), copy(result.dimensions()),
                is_byte(dtype_of(result)), XlaAttributes{attributes});
  if (dtype_of(result) != (is_byte(call.dtype) && !call.rounding ? DType::kF32 : call.dtype)) {
    throw std::invalid_argument("the operand and the result differ in dtype");
  }
  return call;
}

// The exception in flight as an XLA error. No exception may leave a handler or a task.
inline ffi::Error current_error() {
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(std::string("jaxpool: ") + error.what());
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "jaxpool: out of memory");
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string("jaxpool: ") + error.what());
  }
}

// A back end provides `Context`, the `Value` that it decodes to, its `Status` type,
// `Status run(Value, Problem, const void* operand, void* result)` and `Status finish(ffi::Error)`.
template <class Backend, bool kBackward>
typename Backend::Status handle(typename Backend::Value context, ffi::AnyBuffer operand,
                                ffi::Result<ffi::AnyBuffer> result, ffi::Dictionary attributes) {
  try {
    Problem problem = make_problem(call_of(operand, *result, attributes, kBackward));
    if (problem.result_elements() == 0) return Backend::finish(ffi::Error::Success());
    return Backend::run(context, std::move(problem), operand.untyped_data(),
                        result->untyped_data());
  } catch (...) {
    return Backend::finish(current_error());
  }
}

template <class Backend>
auto bind() {
  return ffi::Ffi::Bind()
      .Ctx<typename Backend::Context>()
      .template Arg<ffi::AnyBuffer>()
      .template Ret<ffi::AnyBuffer>()
      .Attrs();
}

}  // namespace jaxpool
