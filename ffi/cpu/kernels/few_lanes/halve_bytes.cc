// Halves 8-bit images. Their sums stay in 16-bit integers, of which a vector holds twice as many as
// of floats, and nothing is converted on the way in.

#include "cpu/kernels/few_lanes/halve.h"
#include "cpu/kernels/support/byte_strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// A shuffle that picks the first or the second cell of each pair, where a cell has C lanes. Its
// inputs are a vector's even bytes and its odd bytes, and it starts from byte kSkip.
template <int C, int kSecond, int kSkip>
struct Paired {
  static constexpr int at(int i, int n) {
    const int byte = (kSkip + i / C * 2 * C + kSecond * C + i % C) % (2 * n);
    return byte / 2 + byte % 2 * n;
  }
};

// Vectors have kBytes. Cells have C lanes, or if that is 0, at least a vector of them.
// A window has kRows, or if that is 0, any number.
template <class Dst, int C, int kBytes, int kRows>
void halve_bytes(const void* arguments, Buffers buffers, uint16_t flip) {
  using Words = Vec<uint16_t, kBytes / 2>;
  const Halve h = *static_cast<const Halve*>(arguments);
  const int64_t rows = kRows ? kRows : h.taps.size, last_tap = h.taps.data[rows - 1];
  const uint16_t bias = flip & 0x80, zero = h.zero_point + bias, count = 2 * rows;
  const int shift = __builtin_ctz(count);
  // A tie goes up if the sum, plus `lift`, has this bit: if it is above the zero point, or odd.
  const int bit = h.nudge > 1 ? 15 : shift;
  const uint16_t almost_half = count / 2 - 1, lift = (h.nudge > 1 ? 0x8000 : 0) - zero * count;

  struct Sums {
    Words even, odd;
  };
  const auto sum = [&](const uint8_t* src) JAXPOOL_LAMBDA {
    Words all{}, odd{};
    const auto add = [&](int64_t tap) JAXPOOL_LAMBDA {
      unroll<C ? 1 : 2>([&](auto second) JAXPOOL_LAMBDA {
        const Words words = load_bytes<Words>(src + tap + second * h.lanes) ^ flip;
        all += words, odd += words >> 8;
        prefetch(src + tap + second * h.lanes, h.src_ahead);
      });
    };
    add(0);
    if constexpr (kRows == 2) add(last_tap);
    for (int64_t t = 1; !kRows && t < rows; ++t) add(h.taps.data[t]);
    return Sums{all - (odd << 8), odd};
  };
  const auto rounded = [&](Words sums) JAXPOOL_LAMBDA {
    return (sums + almost_half + ((sums + lift) >> bit & 1)) >> shift;
  };

  h.each_row<uint8_t, Dst>(
      buffers, [&](const uint8_t* src, Dst* dst, [[maybe_unused]] float factor) JAXPOOL_LAMBDA {
        if constexpr (C == 0) {
          for (int64_t i = 0; i < h.strides; ++i, src += 2 * h.lanes, dst += h.lanes) {
            for (int64_t next = 0; next < h.lanes; next += kBytes) {
              const int64_t lane = min(next, h.lanes - kBytes);
              const Sums s = sum(src + lane);
              store_bytes<kBytes>(dst + lane, (rounded(s.even) | rounded(s.odd) << 8) ^ flip);
            }
          }
        } else {
          constexpr int n = kBytes / 2 / C * C, kUnused = kBytes - 2 * n;
          // What a store writes past its n results, a later one replaces.
          const auto pairs = [&](int64_t i, auto skip, auto stored) JAXPOOL_LAMBDA {
            const Sums s = sum(src + 2 * i - skip);
            const Words sums = shuffle<Paired<C, 0, skip>>(s.even, s.odd) +
                               shuffle<Paired<C, 1, skip>>(s.even, s.odd);
            if constexpr (sizeof(Dst) == 1) {
              store_bytes<stored>(
                  dst + i, __builtin_convertvector(rounded(sums) ^ bias, Vec<uint8_t, kBytes / 2>));
            } else {
              using V = Vec<float, kBytes / 4>;
              V means[2];
              unroll<2>([&](auto half) JAXPOOL_LAMBDA {
                const auto whole = (Mask<V>)shuffle<Zip<half>>(sums, Words{}) - bias * count;
                means[half] = __builtin_convertvector(whole, V);
              });
              h.finish<float, float, 2>(means, [&](int) JAXPOOL_LAMBDA { return factor; });
              store_bytes<kBytes>(dst + i, means[0]);
              store_bytes<4 * stored - kBytes>(dst + i + kBytes / 4, means[1]);
            }
          };
          const int64_t last = h.strides * C - n;
          for (int64_t i = 0; i < last; i += n) pairs(i, Constant<0>{}, Constant<kBytes / 2>{});
          pairs(last, Constant<kUnused>{}, Constant<n>{});
        }
      });
}

template <auto kRun>
Run with_sign(const Block& block) {
  if (block.src_type == DType::kI8) return [](const void* a, Buffers b) { kRun(a, b, 0x8080); };
  return [](const void* a, Buffers b) { kRun(a, b, 0); };
}

template <class Dst, int C, int kBytes = JAXPOOL_VECTOR_BYTES>
Run widest(const Block& block) {
  if constexpr (kBytes >= kLeastHalvedRow) {
    if ((C ? 2 * C * block.along.results : block.lanes) < kBytes)
      return widest<Dst, C, kBytes / 2>(block);
    const bool has_two_rows = block.outer_axes == 1 && block.outer[0].shift == 2;
    return has_two_rows ? with_sign<halve_bytes<Dst, C, kBytes, 2>>(block)
                        : with_sign<halve_bytes<Dst, C, kBytes, 0>>(block);
  }
  return nullptr;
}

template <class Dst>
Run with_lanes(const Block& block) {
  const int64_t c = block.lanes;
  if (c <= 2) return c == 1 ? widest<Dst, 1>(block) : widest<Dst, 2>(block);
  if (c <= kMostHalvedBytes) return c == 3 ? widest<Dst, 3>(block) : widest<Dst, 4>(block);
  if constexpr (sizeof(Dst) == 1) return widest<Dst, 0>(block);
  return nullptr;
}

}  // namespace

Run byte_halver(const Block& block) {
  const Windows& w = block.along;
  if (!is_byte(block.src_type) || w.grid.window != 2 || w.grid.stride != 2 ||
      w.src_pitch != block.lanes || w.dst_pitch != block.lanes || block.scaling.lanes)
    return nullptr;
  int64_t taps = 2;
  for (int d = 0; d < block.outer_axes; ++d) taps *= block.outer[d].shift;
  if (taps > kMostIntegerTaps) return nullptr;
  if (!is_byte(block.dst_type)) return with_lanes<float>(block);
  // Rounded means need a power of two as their divisor, so that a shift can divide.
  const bool shifts =
      !block.scaling.divides && block.scaling.all * taps == 1 && !block.scaling.planes;
  return shifts ? with_lanes<uint8_t>(block) : nullptr;
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
