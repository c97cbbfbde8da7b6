// The operations that an instruction set may do better, for vectors of any size. Its own header
// overloads them, for the sizes that it has.
#pragma once

#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// Lanes of 32 bits that hold `halves` in their top 16. The first argument gives the size.
template <class V>
JAXPOOL_INLINE V to_tops(V, Halves<V> halves) {
  if constexpr (sizeof(V) == 16) {
    return (V)shuffle<Zip<0>>(Halves<V>{}, halves);
  } else {
    return (V)(__builtin_convertvector(halves, Vec<uint32_t, kLanes<V>>) << 16);
  }
}

// The first of 16 `bytes`, signed or not, in lanes of 32 bits. The first argument gives the size.
template <class I, class Bytes>
JAXPOOL_INLINE I to_words(I words, Bytes bytes) {
  if constexpr (sizeof(I) == 16) {
    const auto halves = (Vec<uint16_t, 8>)shuffle<Zip<0>>(bytes, bytes);
    words = (I)shuffle<Zip<0>>(halves, halves);
    return std::is_signed_v<Lane<Bytes>> ? words >> 24 : words & 0xff;
  } else {
    return __builtin_convertvector(bytes, I);
  }
}

// The low byte of each lane, at the start of a vector.
template <class I>
JAXPOOL_INLINE auto low_bytes(I words) {
  using Bytes = Vec<uint8_t, sizeof(I)>;
  const Bytes halves = shuffle<Unzip<0>>((Bytes)words, (Bytes)words);
  return shuffle<Unzip<0>>(halves, halves);
}

// Rounds to nearest even, into the top halves. A NaN here came from bfloat16 or from arithmetic, so
// its low half is zero and cannot carry.
template <class V>
JAXPOOL_INLINE auto round_to_tops(V v) {
  const auto bits = (Vec<uint32_t, kLanes<V>>)v;
  return bits + 0x7fff + (bits >> 16 & 1);
}

template <class U>
JAXPOOL_INLINE Halves<U> from_tops(U words) {
  const auto halves = __builtin_convertvector(words >> 16, Vec<uint16_t, kLanes<U>>);
  if constexpr (sizeof(U) == 16) {
    return (Halves<U>)Vec<uint64_t, 2>{(uint64_t)halves};
  } else {
    return halves;
  }
}

template <class V>
JAXPOOL_INLINE auto to_bfloat16(V v) {
  return from_tops(round_to_tops(v));
}

template <class V>
JAXPOOL_INLINE auto to_bfloat16(V low, V high) {
  using Both = Vec<uint16_t, 2 * kLanes<V>>;
  return shuffle<Unzip<1>>((Both)round_to_tops(low), (Both)round_to_tops(high));
}

template <class V>
JAXPOOL_INLINE auto zip_to_bfloat16(V even, V odd) {
  return round_to_tops(even) >> 16 | (round_to_tops(odd) & 0xffff0000);
}

// These never pass through a subnormal float, which XLA's threads flush to zero.
template <class V>
JAXPOOL_INLINE V from_float16(V, Halves<V> halves) {
  using I = Mask<V>;
  const I top = (I)to_tops(V{}, halves), magnitude = (top & 0x7fffffff) >> 3;
  const I normal = magnitude + (112 << 23) + ((magnitude >= 31 << 23) & (112 << 23));
  const I subnormal = (I)(__builtin_convertvector(magnitude, V) * 0x1p-37f);
  return (V)((magnitude < 1 << 23 ? subnormal : normal) | (top & INT32_MIN));
}

template <class V>
JAXPOOL_INLINE Halves<V> to_float16(V v) {
  using I = Mask<V>;
  using U = Vec<uint32_t, kLanes<V>>;
  const I magnitude = (I)v & 0x7fffffff;
  I half = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  half = magnitude < 113 << 23 ? (I)((V)magnitude + 0.5f) - (126 << 23) : half;
  half = magnitude >= 143 << 23 ? ((magnitude > 255 << 23) & 0x200) | 0x7c00 : half;
  return from_tops((U)half << 16 | ((U)v & 0x80000000));
}

// Lane i of the result is lane picks[i] of `words`, or 0 if that is -1.
template <class U>
JAXPOOL_INLINE U pick(U words, U picks) {
  U picked;
  const U lanes = picks & (kLanes<U> - 1);
  unroll<kLanes<U>>([&](auto i) JAXPOOL_LAMBDA { picked[i.value] = words[lanes[i.value]]; });
  return picked & (picks >= 0);
}

// The same, from the lanes of `a` followed by those of `b`. No pick is negative.
template <class U>
JAXPOOL_INLINE U pick_of_two(U a, U b, U picks) {
  return picks < kLanes<U> ? pick(a, picks) : pick(b, picks - kLanes<U>);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
