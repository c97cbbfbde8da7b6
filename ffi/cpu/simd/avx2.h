// What AVX2 and F16C do better than portable.h.
#pragma once

#include <immintrin.h>

#include "cpu/simd/portable.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

using Floats4 = Vec<float, 4>;
using Floats8 = Vec<float, 8>;
using Halves8 = Vec<uint16_t, 8>;
using Words8 = Vec<int32_t, 8>;

JAXPOOL_INLINE Floats8 to_tops(Floats8, Halves8 halves) {
  // The broadcast is part of the load, which leaves one shuffle. A byte of 0x80 picks zero.
  const Words8 bytes = Words8{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  return (Floats8)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)halves), (__m256i)bytes);
}

JAXPOOL_INLINE Words8 to_words(Words8, Vec<int8_t, 16> bytes) {
  return (Words8)_mm256_cvtepi8_epi32((__m128i)bytes);
}
JAXPOOL_INLINE Words8 to_words(Words8, Vec<uint8_t, 16> bytes) {
  return (Words8)_mm256_cvtepu8_epi32((__m128i)bytes);
}

JAXPOOL_INLINE __m128i low_bytes(Words8 words) {
  const __m256i quads = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi32(0x0c080400));
  return _mm_unpacklo_epi32(_mm256_castsi256_si128(quads), _mm256_extracti128_si256(quads, 1));
}

JAXPOOL_INLINE __m256i pack_tops(Floats8 v) {
  return _mm256_shuffle_epi8((__m256i)round_to_tops(v), _mm256_set1_epi64x(0x0f0e0b0a07060302));
}

JAXPOOL_INLINE __m128i to_bfloat16(Floats8 v) {
  return _mm256_castsi256_si128(_mm256_permute4x64_epi64(pack_tops(v), 0b1000));
}

JAXPOOL_INLINE __m256i to_bfloat16(Floats8 low, Floats8 high) {
  const __m256i both = _mm256_blend_epi32(pack_tops(low), pack_tops(high), 0b11001100);
  return _mm256_permute4x64_epi64(both, 0b11011000);
}

JAXPOOL_INLINE Floats4 from_float16(Floats4, Halves8 h) { return _mm_cvtph_ps((__m128i)h); }
JAXPOOL_INLINE Floats8 from_float16(Floats8, Halves8 h) { return _mm256_cvtph_ps((__m128i)h); }

JAXPOOL_INLINE Halves8 to_float16(Floats4 v) {
  return (Halves8)_mm_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}
JAXPOOL_INLINE Halves8 to_float16(Floats8 v) {
  return (Halves8)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}

JAXPOOL_INLINE Words8 pick(Words8 words, Words8 picks) {
  return (Words8)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)picks) & (picks >= 0);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
