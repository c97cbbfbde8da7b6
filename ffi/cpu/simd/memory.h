// Loads and stores, which convert half precision in registers.
#pragma once

#include "cpu/simd/portable.h"
#if defined(__AVX2__)
#include "cpu/simd/avx2.h"
#elif defined(__aarch64__)
#include "cpu/simd/neon.h"
#endif

namespace jaxpool::cpu::JAXPOOL_ISA {

// The type that sums of T are kept in.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

// kBytes from memory, in the low lanes of a V that is otherwise zero.
template <class V, int kBytes = sizeof(V)>
JAXPOOL_INLINE V load_bytes(const void* from) {
  if constexpr (kBytes == sizeof(V)) {
    V v;
    __builtin_memcpy(&v, from, kBytes);
    return v;
  } else {
    using Word = std::conditional_t<kBytes == 8, uint64_t,
                                    std::conditional_t<kBytes == 4, uint32_t, uint16_t>>;
    Word word;
    __builtin_memcpy(&word, from, kBytes);
    using Slot = std::conditional_t<kBytes == 8, uint64_t, uint32_t>;
    return (V)Vec<Slot, kQuad<Slot>>{word};
  }
}

template <int kBytes, class V>
JAXPOOL_INLINE void store_bytes(void* to, V v) {
  __builtin_memcpy(to, &v, kBytes);
}

// Rounds to nearest even, into the top halves. A NaN here came from bfloat16 or from arithmetic, so
// its low half is zero and cannot carry.
template <class V>
JAXPOOL_INLINE auto round_to_bfloat16(V v) {
  const auto bits = (Vec<uint32_t, kLanes<V>>)v;
  return bits + 0x7fff + (bits >> 16 & 1);
}

template <int N, class T>
JAXPOOL_INLINE Reg<Sum<T>, N> load(const T* from) {
  using V = Reg<Sum<T>, N>;
  if constexpr (std::is_same_v<T, BF16>) {
    return to_tops(V{}, load_bytes<Halves<V>, 2 * N>(from));
  } else if constexpr (std::is_same_v<T, F16>) {
    return from_float16(V{}, load_bytes<Halves<V>, 2 * N>(from));
  } else {
    return load_bytes<V, N * sizeof(T)>(from);
  }
}

template <int N, class T>
JAXPOOL_INLINE void store(T* to, Reg<Sum<T>, N> v) {
  if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<2 * N>(to, from_tops(round_to_bfloat16(v)));
  } else if constexpr (std::is_same_v<T, F16>) {
    store_bytes<2 * N>(to, to_float16(v));
  } else {
    store_bytes<N * sizeof(T)>(to, v);
  }
}

// 2 N elements, of which `a` holds the first N. N is at least a quad.
template <int N, class T>
JAXPOOL_INLINE void store_two(T* to, Reg<Sum<T>, N> a, Reg<Sum<T>, N> b) {
  if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<4 * N>(to, from_tops(round_to_bfloat16(a), round_to_bfloat16(b)));
  } else {
    store<N>(to, a), store<N>(to + N, b);
  }
}

// 2 N elements, as their even and their odd ones. In bfloat16 that takes no shuffle.
template <int N, class T>
JAXPOOL_INLINE void load_split(const T* from, Reg<Sum<T>, N>& even, Reg<Sum<T>, N>& odd) {
  using V = Reg<Sum<T>, N>;
  if constexpr (N == 1) {
    even = load<1>(from), odd = load<1>(from + 1);
  } else if constexpr (std::is_same_v<T, BF16>) {
    const auto words = load_bytes<Vec<uint32_t, N>>(from);
    even = (V)(words << 16), odd = (V)(words & 0xffff0000);
  } else {
    const V a = load<N>(from), b = load<N>(from + N);
    even = shuffle<Unzip<0>>(a, b), odd = shuffle<Unzip<1>>(a, b);
  }
}

template <int N, class T>
JAXPOOL_INLINE void store_split(T* to, Reg<Sum<T>, N> even, Reg<Sum<T>, N> odd) {
  if constexpr (N == 1) {
    store<1>(to, even), store<1>(to + 1, odd);
  } else if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<4 * N>(to, round_to_bfloat16(even) >> 16 | (round_to_bfloat16(odd) & 0xffff0000));
  } else {
    store_two<N>(to, shuffle<Zip<0>>(even, odd), shuffle<Zip<1>>(even, odd));
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
