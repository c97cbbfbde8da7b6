// What all device code shares.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <cstring>
#include <type_traits>

#include "cuda/plan/spans.h"

namespace jaxpool::cuda {

// Returns n % d and leaves n / d in n.
template <class Index, class D>
__device__ inline Index split_off(Index& n, D d) {
  const Index quotient = n / d, rest = n - quotient * d;
  n = quotient;
  return rest;
}

__device__ inline int min(int a, int b) { return a < b ? a : b; }
__device__ inline int max(int a, int b) { return a < b ? b : a; }

// Half precision converts by way of float, and rounds to nearest even.
template <class To, class From>
__device__ inline To convert(From value) {
  if constexpr (sizeof(From) == 2 || sizeof(To) == 2) {
    return To(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

// V neighbouring elements, moved in as few accesses as can be.
template <class T, int V>
struct alignas(V * sizeof(T) < kPacketBytes ? V * sizeof(T) : kPacketBytes) Packet {
  T lane[V];

  __device__ Packet& operator+=(const Packet& other) {
#pragma unroll
    for (int v = 0; v < V; ++v) lane[v] += other.lane[v];
    return *this;
  }
};

// load() and store() go through uint4, because the compiler keeps accesses to its own vector types
// whole, but would split those to a struct.
template <class P>
__device__ inline P load(const void* from) {
  using Word = std::conditional_t<sizeof(P) < kPacketBytes, P, uint4>;
  Word words[sizeof(P) / sizeof(Word)];
#pragma unroll
  for (size_t i = 0; i < sizeof(P) / sizeof(Word); ++i)
    words[i] = static_cast<const Word*>(from)[i];
  P packet;
  memcpy(static_cast<void*>(&packet), words, sizeof packet);
  return packet;
}

template <class P>
__device__ inline void store(void* to, const P& packet) {
  using Word = std::conditional_t<sizeof(P) < kPacketBytes, P, uint4>;
  Word words[sizeof(P) / sizeof(Word)];
  memcpy(static_cast<void*>(words), &packet, sizeof packet);
#pragma unroll
  for (size_t i = 0; i < sizeof(P) / sizeof(Word); ++i) static_cast<Word*>(to)[i] = words[i];
}

template <int N>
struct Constant {
  static constexpr int value = N;
};

// Calls f with `taps` as a compile-time constant, clamped to [1, kMostUnrolledTaps].
template <int K = 1, class F>
__device__ inline void with_taps(int taps, F f) {
  if constexpr (K < kMostUnrolledTaps) {
    if (taps > K) return with_taps<K + 1>(taps, f);
  }
  f(Constant<K>{});
}

// 1 / x to within one unit in the last place, for x in the normal range. The host version is made
// inexact too, so that emulation does not rely on more accuracy than the GPU has.
__device__ inline float reciprocal_of(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::nextafter(1 / x, 0.0f);
#endif
}

// sum / divisor. A division is a subroutine on the GPU, so this multiplies by the reciprocal and
// corrects the product once, which rounds as the division would.
template <class S>
__device__ inline S quotient(S sum, S divisor, S reciprocal) {
  const S guess = sum * reciprocal;
  return fabs(guess) < S(INFINITY) ? fma(fma(-guess, divisor, sum), reciprocal, guess) : guess;
}

// The block's dynamic shared memory.
#ifdef __CUDACC__
__device__ inline char* shared_memory() {
  extern __shared__ __align__(kPacketBytes) char memory[];
  return memory;
}
#endif

template <class T>
__device__ inline T* shared(int bytes) {
  return reinterpret_cast<T*>(shared_memory() + bytes);
}

}  // namespace jaxpool::cuda
