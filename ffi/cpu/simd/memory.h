// Loads and stores, which convert half precision and 8-bit numbers in registers.
#pragma once

#include "cpu/simd/portable.h"
#if defined(__AVX512F__)
#include "cpu/simd/avx512.h"
#elif defined(__AVX2__)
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
    Word word = 0;
    __builtin_memcpy(&word, from, kBytes);
    using Slot = std::conditional_t<kBytes == 8, uint64_t, uint32_t>;
    return (V)Vec<Slot, kQuad<Slot>>{word};
  }
}

template <int kBytes, class V>
JAXPOOL_INLINE void store_bytes(void* to, V v) {
  __builtin_memcpy(to, &v, kBytes);
}

template <int N, class T>
JAXPOOL_INLINE Reg<Sum<T>, N> load(const T* from) {
  using V = Reg<Sum<T>, N>;
  if constexpr (std::is_same_v<T, BF16>) {
    return to_tops(V{}, load_bytes<Halves<V>, 2 * N>(from));
  } else if constexpr (std::is_same_v<T, F16>) {
    return from_float16(V{}, load_bytes<Halves<V>, 2 * N>(from));
  } else if constexpr (sizeof(T) == 1) {
    return __builtin_convertvector(to_words(Mask<V>{}, load_bytes<Vec<T, 16>, N>(from)), V);
  } else {
    return load_bytes<V, N * sizeof(T)>(from);
  }
}

template <int N, class T>
JAXPOOL_INLINE void store(T* to, Reg<Sum<T>, N> v) {
  if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<2 * N>(to, to_bfloat16(v));
  } else if constexpr (std::is_same_v<T, F16>) {
    store_bytes<2 * N>(to, to_float16(v));
  } else if constexpr (sizeof(T) == 1) {
    store_bytes<N>(to, low_bytes((Mask<decltype(v)>)v));
  } else {
    store_bytes<N * sizeof(T)>(to, v);
  }
}

// pick(a, b, lanes_from(first)) is the vector from that lane on, of `a` followed by `b`.
template <class V>
JAXPOOL_INLINE V pick(V a, V b, Picks picks) {
  return (V)pick_of_two((Picks)a, (Picks)b, picks);
}
template <class S>
JAXPOOL_INLINE Picks lanes_from(int64_t first) {
  Picks ramp;
  unroll<kLanes<Picks>>([&](auto i) JAXPOOL_LAMBDA { ramp[i.value] = i; });
  return ramp + static_cast<int32_t>(first * (sizeof(S) / 4));
}

// The cache lines of `kBytes`, some way ahead of `at`. That may lie in another buffer or in none.
template <int kBytes = 1>
JAXPOOL_INLINE void prefetch(const void* at, int64_t ahead) {
  each<(kBytes + 63) / 64>([&](auto i) JAXPOOL_LAMBDA {
    __builtin_prefetch(reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(at) + ahead + 64 * i));
  });
}

// Two full vectors.
template <class T, class V>
JAXPOOL_INLINE void store_two(T* to, V a, V b) {
  if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<sizeof(V)>(to, to_bfloat16(a, b));
  } else {
    store<kLanes<V>>(to, a), store<kLanes<V>>(to + kLanes<V>, b);
  }
}

// The same, as their even and their odd elements. In bfloat16 that takes no shuffle, and
// only the factors that go with it come in other types.
template <class T, class V>
JAXPOOL_INLINE void load_split(const T* from, V& even, V& odd) {
  if constexpr (std::is_same_v<T, BF16>) {
    const auto words = load_bytes<Vec<uint32_t, kLanes<V>>>(from);
    even = (V)(words << 16), odd = (V)(words & 0xffff0000);
  } else {
    const V a = load<kLanes<V>>(from), b = load<kLanes<V>>(from + kLanes<V>);
    even = shuffle<Unzip<0>>(a, b), odd = shuffle<Unzip<1>>(a, b);
  }
}

template <class T, class V>
JAXPOOL_INLINE void store_split(T* to, V even, V odd) {
  if constexpr (std::is_same_v<T, BF16>) {
    store_bytes<sizeof(V)>(to, zip_to_bfloat16(even, odd));
  } else {
    store_two(to, shuffle<Zip<0>>(even, odd), shuffle<Zip<1>>(even, odd));
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
