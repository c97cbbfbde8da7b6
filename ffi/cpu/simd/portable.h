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

template <class U>
JAXPOOL_INLINE Halves<U> from_tops(U words) {
  const auto halves = __builtin_convertvector(words >> 16, Vec<uint16_t, kLanes<U>>);
  if constexpr (sizeof(U) == 16) {
    return (Halves<U>)Vec<uint64_t, 2>{(uint64_t)halves};
  } else {
    return halves;
  }
}

template <class U>
JAXPOOL_INLINE auto from_tops(U low, U high) {
  using Both = Vec<uint16_t, 2 * kLanes<U>>;
  return shuffle<Unzip<1>>((Both)low, (Both)high);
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

// Lane i of the result is lane picks[i] of `words`.
template <class U>
JAXPOOL_INLINE U pick_words(U words, U picks) {
  U picked;
  unroll<kLanes<U>>([&](auto i) JAXPOOL_LAMBDA { picked[i.value] = words[picks[i.value]]; });
  return picked;
}

template <class Quad, int N>
JAXPOOL_INLINE auto join_quads(const Quad (&quads)[N]) {
  Vec<Lane<Quad>, N * kLanes<Quad>> v;
  __builtin_memcpy(&v, quads, sizeof v);
  return v;
}

template <int I, class V>
JAXPOOL_INLINE auto quad_of(V v) {
  Vec<Lane<V>, kQuad<Lane<V>>> quad;
  __builtin_memcpy(&quad, reinterpret_cast<const char*>(&v) + 16 * I, sizeof quad);
  return quad;
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
