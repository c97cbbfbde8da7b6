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

// The lanes of T in a full vector, and in a quad: 128 bits, within which shuffles are cheap.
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

template <class V>
using Words = Vec<uint32_t, sizeof(V) / 4>;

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

template <class Pick, class V, int... I>
JAXPOOL_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::at(I, kLanes<V>, kQuad<Lane<V>>)...);
#else
  return __builtin_shuffle(a, b,
                           Mask<V>{Constant<Pick::at(I, kLanes<V>, kQuad<Lane<V>>)>::value...});
#endif
}

// Lane i of the result is lane Pick::at(i, lanes, lanes in a quad) of `a` followed by `b`.
template <class Pick, class V>
JAXPOOL_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

// The first or the second half of a0 b0 a1 b1 ...
template <int kHalf>
struct Zip {
  static constexpr int at(int i, int n, int) { return kHalf * n / 2 + i / 2 + i % 2 * n; }
};

// The even or the odd lanes of both.
template <int kOdd>
struct Unzip {
  static constexpr int at(int i, int, int) { return 2 * i + kOdd; }
};

// The same shuffle within each quad.
template <class Pick>
struct InQuads {
  static constexpr int at(int i, int n, int quad) {
    const int j = Pick::at(i % quad, quad, quad);
    return i / quad * quad + j % quad + j / quad * n;
  }
};

// Puts in order what unzipping within quads leaves: half quads of `a` and of `b` by turns.
struct FromQuads {
  static constexpr int at(int i, int n, int quad) {
    const int j = i % (n / 2), half = quad / 2;
    return j / half * quad + i / (n / 2) * half + j % half;
  }
};

// The sums of neighbouring lanes of `a`, and then of `b`.
template <class V>
JAXPOOL_INLINE V sum_pairs(V a, V b) {
  const V sums = shuffle<InQuads<Unzip<0>>>(a, b) + shuffle<InQuads<Unzip<1>>>(a, b);
  return shuffle<FromQuads>(sums, sums);
}

// The sum of each kCount cells, given the vectors that hold them: in order, or if kSplit as pairs
// of vectors of even and odd cells.
template <int kCount, bool kSplit, class V>
JAXPOOL_INLINE V sum_cells(const V* v) {
  if constexpr (kCount == 2) {
    return kSplit ? v[0] + v[1] : sum_pairs(v[0], v[1]);
  } else {
    return sum_pairs(sum_cells<kCount / 2, kSplit>(v),
                     sum_cells<kCount / 2, kSplit>(v + kCount / 2));
  }
}

// Transposes the squares that the quads of these vectors form.
template <class V, int Q>
JAXPOOL_INLINE void transpose_quads(V (&v)[Q]) {
  static_assert(Q == kQuad<Lane<V>>);
  unroll<Q / 2>([&](auto) JAXPOOL_LAMBDA {
    V zipped[Q];
    unroll<Q / 2>([&](auto i) JAXPOOL_LAMBDA {
      zipped[2 * i] = shuffle<InQuads<Zip<0>>>(v[i], v[i + Q / 2]);
      zipped[2 * i + 1] = shuffle<InQuads<Zip<1>>>(v[i], v[i + Q / 2]);
    });
    unroll<Q>([&](auto i) JAXPOOL_LAMBDA { v[i] = zipped[i]; });
  });
}

template <class V>
JAXPOOL_INLINE V broadcast(Lane<V> x) {
  return x - V{};
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
