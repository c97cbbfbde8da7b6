// What NEON does better than portable.h.
#pragma once

#include <arm_neon.h>

#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

JAXPOOL_INLINE Vec<float, 4> from_float16(Vec<float, 4>, Vec<uint16_t, 8> halves) {
  return vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
}

JAXPOOL_INLINE Vec<uint16_t, 8> to_float16(Vec<float, 4> v) {
  return (Vec<uint16_t, 8>)vcombine_f16(vcvt_f16_f32(v), float16x4_t{});
}

// A byte that is out of range picks zero.
JAXPOOL_INLINE Picks pick(Picks words, Picks picks) {
  const auto bytes = (Vec<uint32_t, 4>)(picks & 0x3f) * 0x04040404 + 0x03020100;
  return (Picks)vqtbl1q_u8((uint8x16_t)words, (uint8x16_t)bytes);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
