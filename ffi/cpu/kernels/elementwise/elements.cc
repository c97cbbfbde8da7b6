// Reads and writes single elements, whose dtype is known only at run time.

#include "cpu/kernel.h"
#include "cpu/simd/memory.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class F>
auto with_type(DType dtype, F f) {
  if (dtype == DType::kF64) return f(double{});
  if (dtype == DType::kF32) return f(float{});
  return dtype == DType::kBF16 ? f(BF16{}) : f(F16{});
}

}  // namespace

double read_element(DType dtype, const void* data, int64_t index) {
  return with_type(dtype, [&](auto type) -> double {
    return load<1>(static_cast<const decltype(type)*>(data) + index)[0];
  });
}

void write_element(DType dtype, void* data, int64_t index, double value) {
  with_type(dtype, [&](auto type) {
    using T = decltype(type);
    store<1>(static_cast<T*>(data) + index, Reg<Sum<T>, 1>{static_cast<Sum<T>>(value)});
  });
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
