// What AVX2 and F16C do better than portable.h.
#pragma once

#include <immintrin.h>

#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

using Floats4 = Vec<float, 4>;
using Floats8 = Vec<float, 8>;
using Halves8 = Vec<uint16_t, 8>;
using Words8 = Vec<uint32_t, 8>;

JAXPOOL_INLINE Floats8 to_tops(Floats8, Halves8 halves) {
  // The broadcast is part of the load, which leaves one shuffle. A byte of 0x80 picks zero.
  const Words8 bytes = Words8{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  return (Floats8)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)halves), (__m256i)bytes);
}

JAXPOOL_INLINE __m256i pack_tops(Words8 words) {
  return _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi64x(0x0f0e0b0a07060302));
}

JAXPOOL_INLINE Halves8 from_tops(Words8 words) {
  return (Halves8)_mm256_castsi256_si128(_mm256_permute4x64_epi64(pack_tops(words), 0b1000));
}

JAXPOOL_INLINE Vec<uint16_t, 16> from_tops(Words8 low, Words8 high) {
  const __m256i both = _mm256_blend_epi32(pack_tops(low), pack_tops(high), 0b11001100);
  return (Vec<uint16_t, 16>)_mm256_permute4x64_epi64(both, 0b11011000);
}

JAXPOOL_INLINE Floats4 from_float16(Floats4, Halves8 h) { return _mm_cvtph_ps((__m128i)h); }
JAXPOOL_INLINE Floats8 from_float16(Floats8, Halves8 h) { return _mm256_cvtph_ps((__m128i)h); }

JAXPOOL_INLINE Halves8 to_float16(Floats4 v) {
  return (Halves8)_mm_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}
JAXPOOL_INLINE Halves8 to_float16(Floats8 v) {
  return (Halves8)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}

JAXPOOL_INLINE Words8 pick_words(Words8 words, Words8 picks) {
  return (Words8)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)picks);
}

JAXPOOL_INLINE Floats8 join_quads(const Floats4 (&quads)[2]) {
  return _mm256_set_m128(quads[1], quads[0]);
}

template <int I>
JAXPOOL_INLINE Floats4 quad_of(Floats8 v) {
  return I ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
