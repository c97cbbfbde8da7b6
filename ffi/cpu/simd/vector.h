// A thin layer over GCC's and Clang's vector extensions. The build sets the vectors' size.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

// Forced inlining keeps vectors in registers. Sanitizer builds turn it off with -fno-inline, or
// they would take ten times as long to compile.
#ifdef __NO_INLINE__
#define JAXPOOL_LAMBDA
#else
#define JAXPOOL_LAMBDA __attribute__((always_inline))
#endif
#define JAXPOOL_INLINE JAXPOOL_LAMBDA inline

namespace jaxpool::cpu::JAXPOOL_ISA {

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vec = typename VectorOf<T, N>::type;

// The lanes of T in a full vector, and in a quad: the 128 bits of the smallest register.
template <class T>
constexpr int kWidth = JAXPOOL_VECTOR_BYTES / sizeof(T);
template <class T>
constexpr int kQuad = 16 / sizeof(T);

// The register that holds N lanes of T. Less than a quad lies in its low lanes.
template <class T, int N = kWidth<T>>
using Reg = Vec<T, (N > kQuad<T> ? N : kQuad<T>)>;

template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kLanes = sizeof(V) / sizeof(Lane<V>);
template <class V>
using Mask = decltype(std::declval<V>() < std::declval<V>());

// A full vector, as the words that `pick` moves.
constexpr int kWords = kWidth<int32_t>;
using Picks = Vec<int32_t, kWords>;

enum class BF16 : uint16_t {};
enum class F16 : uint16_t {};

// The bits of the half-precision numbers that fill a V.
template <class V>
using Halves = Reg<uint16_t, kLanes<V>>;

template <int N>
struct Constant {
  static constexpr int value = N;
  JAXPOOL_INLINE constexpr operator int() const { return N; }
};

JAXPOOL_INLINE constexpr int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
JAXPOOL_INLINE constexpr int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }

template <class F, int... I>
JAXPOOL_INLINE void unroll([[maybe_unused]] F f, std::integer_sequence<int, I...>) {
  (f(Constant<I>{}), ...);
}

// Calls f(0) ... f(N - 1) with constants, so that arrays of vectors stay in registers.
template <int N, class F>
JAXPOOL_INLINE void unroll(F f) {
  unroll(f, std::make_integer_sequence<int, N>{});
}

// The same, for an `f` that also takes a plain int. Builds without inlining, such as those of the
// sanitizers, run a loop instead, so that they compile `f` only once.
template <int N, class F>
JAXPOOL_INLINE void each(F f) {
#ifdef __NO_INLINE__
  for (int i = 0; i < N; ++i) f(i);
#else
  unroll<N>(f);
#endif
}

template <class Pick, class V, int... I>
JAXPOOL_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::at(I, kLanes<V>)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{Constant<Pick::at(I, kLanes<V>)>::value...});
#endif
}

// Lane i of the result is lane Pick::at(i, lanes) of `a` followed by `b`.
template <class Pick, class V>
JAXPOOL_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

// The first or the second half of a0 b0 a1 b1 ...
template <int kHalf>
struct Zip {
  static constexpr int at(int i, int n) { return kHalf * n / 2 + i / 2 + i % 2 * n; }
};

// The even or the odd lanes of both.
template <int kOdd>
struct Unzip {
  static constexpr int at(int i, int) { return 2 * i + kOdd; }
};

// The even or the odd lanes of both, within each quad of Q lanes.
template <int kOdd, int Q>
struct UnzipQuads {
  static constexpr int at(int i, int n) {
    const int j = 2 * (i % Q) + kOdd;
    return i / Q * Q + j % Q + j / Q * n;
  }
};

// Puts in order what that leaves: half quads of `a` and of `b` by turns.
template <int Q>
struct FromQuads {
  static constexpr int at(int i, int n) {
    const int j = i % (n / 2), half = Q / 2;
    return j / half * Q + i / (n / 2) * half + j % half;
  }
};

// The even lanes of `a` and `b`, plus the odd lanes of `c` and `d`.
template <class V>
JAXPOOL_INLINE V sum_pairs(V a, V b, V c, V d) {
  constexpr int Q = sizeof(V) == 32 ? kQuad<Lane<V>> : kLanes<V>;  // AVX2 shuffles within quads
  const V sums = shuffle<UnzipQuads<0, Q>>(a, b) + shuffle<UnzipQuads<1, Q>>(c, d);
  return shuffle<FromQuads<Q>>(sums, sums);
}

// The sum of each kCount cells, given the vectors that hold them: in order, or if kSplit as pairs
// of vectors of even and odd cells.
template <int kCount, bool kSplit = false, class V>
JAXPOOL_INLINE V sum_cells(const V* v) {
  if constexpr (kCount == 2) {
    return kSplit ? v[0] + v[1] : sum_pairs(v[0], v[1], v[0], v[1]);
  } else {
    const V a = sum_cells<kCount / 2, kSplit>(v), b = sum_cells<kCount / 2, kSplit>(v + kCount / 2);
    return sum_pairs(a, b, a, b);
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
