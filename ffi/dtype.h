// The element types that the kernels handle.
#pragma once

namespace jaxpool {

enum class DType { kF32, kF64, kBF16, kF16, kI8, kU8 };

// These are static, so that each instruction set keeps its own copy.
static constexpr bool is_byte(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

static constexpr int size_of(DType dtype) {
  return dtype == DType::kF64 ? 8 : dtype == DType::kF32 ? 4 : is_byte(dtype) ? 1 : 2;
}

// The type that sums of `dtype` are kept in.
static constexpr DType sum_type(DType dtype) { return dtype == DType::kF64 ? dtype : DType::kF32; }

}  // namespace jaxpool
