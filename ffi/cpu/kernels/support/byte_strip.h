// A strip that keeps sums of 8-bit numbers in 16-bit integers, and rounds their means back. It
// takes a third of the instructions for each source, but no weights and no factors of lanes.
#pragma once

#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// 16 bits can sum this many 8-bit numbers, each less a zero point.
constexpr int64_t kMostIntegerTaps = 128;

template <class Src_, int U>
struct ByteStrip {
  using Src = Src_;
  using Dst = uint8_t;
  using S = float;
  using Words = Reg<std::conditional_t<std::is_signed_v<Src>, int16_t, uint16_t>>;
  using Pairs = Reg<uint32_t>;
  static constexpr int N = sizeof(Words), n = N * U;
  using Layout =
      Strip<float, float, kWidth<float>, 4 * U, 4>;  // a strip that covers the same lanes

  Words even[U], odd[U];  // once it is scaled, `even` has the results

  JAXPOOL_INLINE static int64_t last_of(int64_t lanes) { return Layout::last_of(lanes); }
  template <class F>
  JAXPOOL_INLINE static void cover(int64_t lanes, F f) {
    Layout::cover(lanes, f);
  }

  JAXPOOL_INLINE static ByteStrip from(const Src* src, int64_t last) {
    ByteStrip strip;
    Layout::units(last, [&](auto u, int64_t lane) JAXPOOL_LAMBDA {
      const Words words = load_bytes<Words>(src + lane);
      strip.even[u / 4] =
          std::is_signed_v<Src> ? (Words)((Reg<uint16_t>)words << 8) >> 8 : words & 0xff;
      strip.odd[u / 4] = words >> 8;
    });
    return strip;
  }
  JAXPOOL_INLINE void to(Dst* dst, int64_t last, int64_t ahead) const {
    prefetch<n>(dst, ahead);
    Layout::units(last, [&](auto u, int64_t lane)
                            JAXPOOL_LAMBDA { store_bytes<N>(dst + lane, even[u / 4]); });
  }

  JAXPOOL_INLINE void assign(const ByteStrip& other) { fill(0), add(other); }
  JAXPOOL_INLINE void add(const ByteStrip& other, S = 1) {
    unroll<U>([&](auto u) JAXPOOL_LAMBDA { even[u] += other.even[u], odd[u] += other.odd[u]; });
  }
  JAXPOOL_INLINE void fill(int value) {
    unroll<U>([&](auto u) JAXPOOL_LAMBDA { even[u] = odd[u] = Words{} + Lane<Words>(value); });
  }

  // An odd divisor makes no ties, so multiplying by a 23-bit reciprocal in integers rounds exactly.
  // Adding 256 for each tap first makes any sum positive, and it still fits 16 bits.
  JAXPOOL_INLINE void divide_by_odd(uint32_t divisor, const Frame& frame) {
    static_assert(kMostIntegerTaps <= 128);
    using Unsigned = Reg<uint16_t>;
    const uint32_t multiplier = (1 << 23) / divisor + 1;
    const uint16_t lift = 256 * divisor + divisor / 2, zero = frame.zero_point - int(frame.offset);
    const auto means = [&](Words sums) JAXPOOL_LAMBDA {
      const Pairs pairs = (Pairs)((Unsigned)sums + lift);
      const Pairs low = (pairs & 0xffff) * multiplier >> 23, high = (pairs >> 16) * multiplier >> 7;
      return (Unsigned)(low | (high & 0xffff0000)) + zero;
    };
    unroll<U>([&](auto u) JAXPOOL_LAMBDA {
      even[u] = (Words)((means(even[u]) & 0xff) | means(odd[u]) << 8);
    });
  }

  JAXPOOL_INLINE void scale(S factor, const Frame& frame, int64_t, int64_t) {
    if (frame.divides && factor <= kMostIntegerTaps && int(factor) % 2)
      return divide_by_odd(factor, frame);
    unroll<U>([&](auto u) JAXPOOL_LAMBDA {
      Reg<float> means[4];
      unroll<4>([&](auto i) JAXPOOL_LAMBDA {
        const Pairs pairs = (Pairs)(i % 2 ? odd[u] : even[u]);
        means[i] = __builtin_convertvector((Picks)(i < 2 ? pairs << 16 : pairs) >> 16, Reg<float>);
      });
      frame.finish<Src, Dst, 4>(means, [&](int) JAXPOOL_LAMBDA { return factor; });
      Pairs bytes{};
      unroll<4>([&](auto i) JAXPOOL_LAMBDA { bytes |= ((Pairs)means[i] & 0xff) << 8 * i.value; });
      even[u] = (Words)bytes;
    });
  }
};

// Returns choose(strip), or null if the block's sums of `taps` unweighted sources need floats.
template <class Choose>
Run with_byte_strip(const Block& block, int64_t taps, Program& program, Choose choose) {
  if (!is_byte(block.src_type) || !is_byte(block.dst_type) || block.scaling.lanes ||
      block.lanes < JAXPOOL_VECTOR_BYTES || taps > kMostIntegerTaps)
    return nullptr;
  program.note("integer strips");
  const auto sized = [&](auto src) -> Run {
    const int64_t vectors = ceil_div(block.lanes, JAXPOOL_VECTOR_BYTES);
    // Strips of three do not fit fewer vectors, and would cover four with six.
    return vectors == 3 || vectors > 4 ? choose(ByteStrip<decltype(src), 3>{})
                                       : choose(ByteStrip<decltype(src), 1>{});
  };
  return block.src_type == DType::kI8 ? sized(int8_t{}) : sized(uint8_t{});
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
