// Picks a kernel's instantiation for the dtypes of a block.
#pragma once

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The baseline of x86 serves only CPUs from before 2013, so it gets few forms of each kernel.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kIsFallback = true;
#else
constexpr bool kIsFallback = false;
#endif

// Returns choose(Src{}, Dst{}) for the block's types. Either one of the two is the type of the
// sums, or they are the same.
template <class Typed, class Choose>
Run with_types(const Typed& block, Choose choose) {
  const DType src = block.src_type, dst = block.dst_type;
  if (src == DType::kF64) return choose(double{}, double{});
  if (src == DType::kF32 && dst == src) return choose(float{}, float{});
  // Both 8-bit types are stored alike.
  const auto from_byte = [&](auto byte) -> Run {
    return is_byte(dst) ? choose(byte, uint8_t{}) : choose(byte, float{});
  };
  if (is_byte(src)) return src == DType::kI8 ? from_byte(int8_t{}) : from_byte(uint8_t{});
  if (is_byte(dst)) return choose(float{}, uint8_t{});
  const auto with_half = [&](auto half) -> Run {
    if (src == DType::kF32) return choose(float{}, half);
    return dst == DType::kF32 ? choose(half, float{}) : choose(half, half);
  };
  return src == DType::kBF16 || dst == DType::kBF16 ? with_half(BF16{}) : with_half(F16{});
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
