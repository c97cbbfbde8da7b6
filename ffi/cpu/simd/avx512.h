// What AVX-512 does better than portable.h.
#pragma once

#include "cpu/simd/avx2.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

using Floats16 = Vec<float, 16>;
using Halves16 = Vec<uint16_t, 16>;

struct ZipHalves {
  static constexpr int at(int i, int n) { return i / 2 + i % 2 * n / 2; }
};

// The unmasked intrinsics trip GCC 12's warning of uninitialised values.
constexpr __mmask16 kAll = 0xffff;

JAXPOOL_INLINE Floats16 to_tops(Floats16, Halves16 halves) {
  return (Floats16)((Vec<uint32_t, 16>)_mm512_maskz_cvtepu16_epi32(kAll, (__m256i)halves) << 16);
}

JAXPOOL_INLINE Picks to_words(Picks, Vec<int8_t, 16> bytes) {
  return (Picks)_mm512_maskz_cvtepi8_epi32(kAll, (__m128i)bytes);
}
JAXPOOL_INLINE Picks to_words(Picks, Vec<uint8_t, 16> bytes) {
  return (Picks)_mm512_maskz_cvtepu8_epi32(kAll, (__m128i)bytes);
}

JAXPOOL_INLINE __m128i low_bytes(Picks words) {
  return _mm512_maskz_cvtepi32_epi8(kAll, (__m512i)words);
}

JAXPOOL_INLINE Floats16 from_float16(Floats16, Halves16 halves) {
  return _mm512_maskz_cvtph_ps(kAll, (__m256i)halves);
}

JAXPOOL_INLINE Halves16 to_float16(Floats16 v) {
  return (Halves16)_mm512_maskz_cvtps_ph(kAll, v, _MM_FROUND_TO_NEAREST_INT);
}

JAXPOOL_INLINE auto to_bfloat16(Floats16 v) { return _mm512_cvtneps_pbh(v); }
JAXPOOL_INLINE auto to_bfloat16(Floats16 low, Floats16 high) {
  return _mm512_cvtne2ps_pbh(high, low);
}

JAXPOOL_INLINE auto zip_to_bfloat16(Floats16 even, Floats16 odd) {
  const auto both = (Vec<uint16_t, 32>)to_bfloat16(even, odd);
  return shuffle<ZipHalves>(both, both);
}

JAXPOOL_INLINE Picks pick(Picks words, Picks picks) {
  const __mmask16 kept = _mm512_cmpge_epi32_mask((__m512i)picks, __m512i{});
  return (Picks)_mm512_maskz_permutexvar_epi32(kept, (__m512i)picks, (__m512i)words);
}

JAXPOOL_INLINE Picks pick_of_two(Picks a, Picks b, Picks picks) {
  return (Picks)_mm512_permutex2var_epi32((__m512i)a, (__m512i)picks, (__m512i)b);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
