// A problem's axes in the forms that the kernels take.
#pragma once

#include <cstdlib>

#include "cuda/plan/spans.h"
#include "problem.h"

namespace jaxpool::cuda {

// The bound on 32-bit indices. It is below 2^31 to leave room for a last, partly filled block.
constexpr int64_t kIndexLimit = (int64_t{1} << 31) - (1 << 16);

// Whether every intermediate value of the axis's arithmetic fits 32 bits.
inline bool fits_32_bits(const Axis& axis) {
  if (axis.adaptive()) return (axis.size + 1) * (axis.windows + 1) < kIndexLimit;
  const int64_t reach = axis.size + 2 * std::abs(axis.pad_low) +
                        std::abs(axis.count_end - axis.size) + 2 * axis.extent() + 2 * axis.stride;
  return reach < kIndexLimit && axis.window_step * axis.window_step < kIndexLimit;
}

// Whether Spans can express the axis's taps. It cannot skip cells, nor give cropped cells no
// window.
inline bool has_spans(const Axis& axis, bool backward) {
  return axis.dilation == 1 && !(backward && axis.data_end < axis.size);
}

// The sources that each result reads. This is valid only if has_spans().
inline Spans taps_of(const Axis& axis, bool backward) {
  const int32_t k = axis.window, stride = axis.stride, pad = axis.pad_low;
  const int32_t from = backward ? axis.windows : axis.size,
                to = backward ? axis.size : axis.windows;
  if (axis.adaptive()) return {from, 0, from + to - 1, from, FastDivisor(to)};
  if (backward) return {1, pad - k + stride, pad + stride, from, FastDivisor(stride)};
  return {stride, -pad, k - pad, int32_t(axis.data_end), FastDivisor(1)};
}

// Ranges whose counts are this axis's factor of each window's divisor. A factor that all windows
// share counts as 1 here, because uniform_divisor() includes it.
inline Spans divisors_of(const Axis& axis) {
  if (has_uniform_divisor(axis)) return {0, 0, 1, 1, FastDivisor(1)};
  Spans spans = taps_of(axis, false);
  if (axis.adaptive()) return spans;
  spans.low -= axis.count_begin, spans.high -= axis.count_begin;
  spans.limit = axis.count_end - axis.count_begin;
  return spans;
}

}  // namespace jaxpool::cuda
