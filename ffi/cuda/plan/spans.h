// Index arithmetic that takes few instructions, for the planner and the kernels alike.
#pragma once

#include <cstdint>

#include "geometry.h"

namespace jaxpool::cuda {

constexpr int kThreads = 256;       // per block
constexpr int kResidentBlocks = 4;  // on a multiprocessor, which sets registers and shared memory
constexpr int kPacketBytes = 16;    // the widest access
constexpr int kMostUnrolledTaps = 5, kRolledTaps = 3;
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

// Ranges that follow one formula, without a branch: those of an axis with no dilation.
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
