// Constants and cheap index arithmetic, shared by the planner and the kernels.
//
// Cells are the elements of the unpooled array. The forward pass reads cells and writes windows,
// and the backward pass does the reverse. "Sources" are whichever a call reads, and "results"
// whichever it writes. A result's taps are the sources that it sums.
#pragma once

#include <cstdint>

#include "geometry.h"

namespace jaxpool::cuda {

constexpr int kThreads = 256;  // per block
// The blocks that should fit a multiprocessor at once, which limits each thread's registers.
constexpr int kResidentBlocks = 4;
constexpr int kPacketBytes = 16;  // a packet is a thread's widest load or store
constexpr int kMostUnrolledTaps = 5, kRollingTaps = 3;

// The strip and tile kernels see every array as these axes. Only the middle three can be pooled.
enum { kOuter, kDepth, kRow, kColumn, kChannel, kRank };

// Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery).
struct FastDivisor {
  int32_t value;
  uint32_t multiplier, shift;

  FastDivisor() = default;
  explicit FastDivisor(int64_t divisor) : value(static_cast<int32_t>(divisor)), shift(0) {
    while (int64_t{1} << shift < divisor) ++shift;
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }

  JAXPOOL_HOST_DEVICE operator int32_t() const { return value; }
  friend JAXPOOL_HOST_DEVICE int32_t operator/(int32_t n, FastDivisor d) {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(d.multiplier, n);
#else
    const uint32_t high = uint64_t{d.multiplier} * static_cast<uint32_t>(n) >> 32;
#endif
    return static_cast<int32_t>((high + n) >> d.shift);
  }
  friend JAXPOOL_HOST_DEVICE int32_t operator%(int32_t n, FastDivisor d) {
    return n - n / d * d.value;
  }
};

// Maps index i to the range from (i * pitch + low) / divisor up to (i * pitch + high) / divisor,
// clipped to [0, limit). This one formula gives the taps of any undilated axis without a branch.
struct Spans {
  int32_t pitch, low, high, limit;
  FastDivisor divisor;

  // The count may be negative.
  JAXPOOL_HOST_DEVICE Taps<int32_t> operator()(int32_t i) const {
    const int32_t begin = i * pitch + low, end = i * pitch + high;
    const int32_t first = (begin > 0 ? begin : 0) / divisor, last = (end > 0 ? end : 0) / divisor;
    return {first, (last < limit ? last : limit) - first};
  }
};

template <class S>
struct Scale {
  S divisor, reciprocal;
};

}  // namespace jaxpool::cuda
