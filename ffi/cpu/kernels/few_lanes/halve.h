// What the two forms of halving share: halve.cc's in floats, and halve_bytes.cc's in integers.
#pragma once

#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

constexpr int64_t kMostHalvedWindow = 8;  // floats take the powers of two up to this
constexpr int64_t kMostHalvedBytes = 4;   // integers can shuffle cells of up to this many lanes
constexpr int64_t kLeastHalvedRow = 16;   // the bytes in the narrowest vector of integers

// Each stride of cells is the sum of the strides at `taps`, and is stored at each of `places`.
struct Halve : Frame {
  Loop outer, rows;
  Kept<int64_t> taps, places;
  int64_t strides;
  int64_t has_odd_tap, odd_tap;  // an odd window at stride 2 has one tap beyond its whole pairs
  double factor;

  template <class Src, class Dst, class F>
  JAXPOOL_INLINE void each_row(Buffers buffers, F f) const {
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      const Sum<Src> all = of_plane<Sum<Src>>(plane) * Sum<Src>(factor);
      for (int64_t o = 0; o < outer.count; ++o) {
        const Src* from = src_of<Src>(buffers, plane) + o * outer.src_pitch;
        Dst* to = dst_of<Dst>(buffers, plane) + o * outer.dst_pitch;
        for (int64_t row = 0; row < rows.count; ++row)
          f(from + row * rows.src_pitch, to + row * rows.dst_pitch, all);
      }
    }
  }
};

// The integer form for a block whose axes are all tiled exactly, or null if there is none.
Run byte_halver(const Block&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
