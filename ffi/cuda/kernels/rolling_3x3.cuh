// The tile kernel's pass for up to 3x3 taps with a row stride of 1, where the channels are not
// whole packets. It sums both rows and columns, and applies divisors that differ between windows.
// Each row's sum stays in a register for the three results that include it.
#pragma once

#include "cuda/kernels/passes.cuh"

namespace jaxpool::cuda {

template <bool kDividesResults, bool kDividesSources>
__device__ inline void pool_rolling_strip(const Tile& tile, int item, const char* src, char* dst) {
  constexpr int K = kRollingTaps, kSize = sizeof(float);
  const Rolling3x3& r = tile.rolling_3x3;
  const auto &rows = placement().axes[kRow], &columns = placement().axes[kColumn];
  const int channel = split_off(item, r.channels), x = split_off(item, r.columns);
  const int y = split_off(item, r.strips) * r.strip_rows, z = split_off(item, r.depth);
  const int results = min(rows.results - y, r.strip_rows);
  if (x >= columns.results || results <= 0) return;
  Taps<int> taps = r.taps(columns.first_result + x);
  taps.first = taps.count > 0 ? taps.first - columns.first_source : 0;
  const int sources = max(r.rows.limit - rows.first_source, 0);
  const int first = min(rows.first_result + y + r.rows.low - rows.first_source, sources);
  // The number of results whose last source row exists. Those after them add 0 in its place.
  const int complete_results = max(min(results, sources - first - (K - 1)), 0);

  const auto row = r.pitches[kRow], column = r.pitches[kColumn], outer = r.pitches[kOuter];
  src += channel * kSize + taps.first * column.src + first * row.src + z * r.pitches[kDepth].src;
  dst += channel * kSize + x * column.dst + y * row.dst + z * r.pitches[kDepth].dst;
  float weights[K];
  int steps[K];
#pragma unroll
  for (int t = 0; t < K; ++t) {
    steps[t] = t < taps.count ? row.src : 0;
    weights[t] = kDividesSources ? reciprocal_of(divisor_of(tile, kColumn, taps.first + t)) : 1;
  }
  const float of_column = kDividesResults ? divisor_of(tile, kColumn, x) : 1;

#pragma unroll 1
  for (; item < r.outer; item += r.outer_step) {
    const char* from[K];
#pragma unroll
    for (int t = 0; t < K; ++t)
      from[t] = t < taps.count ? src + item * outer.src + t * column.src : placement().zeros;
    const float* divisor = shared<float>(tile.table) + (kDividesSources ? first : y);
    const auto next = [&](bool exists) {
      float sum = 0;
      if (exists) {
        sum = load<float>(from[0]) * weights[0];
#pragma unroll
        for (int t = 1; t < K; ++t) sum += load<float>(from[t]) * weights[t];
        if (kDividesSources) sum *= reciprocal_of(*divisor);
      }
#pragma unroll
      for (int t = 0; t < K; ++t) from[t] += steps[t];
      divisor += kDividesSources;
      return sum;
    };
    const auto exists = [&](int i) {
      return static_cast<unsigned>(i) < static_cast<unsigned>(sources);
    };
    float last_two_rows = next(exists(first)), last_row = next(exists(first + 1));
    last_two_rows += last_row;
    char* to = dst + item * outer.dst;
    const auto put = [&](float newest) {
      const float whole = kDividesResults ? of_column * *divisor++ : 1;
      store(to, kDividesResults ? quotient(last_two_rows + newest, whole, reciprocal_of(whole))
                                : last_two_rows + newest);
      last_two_rows = last_row + newest, last_row = newest, to += row.dst;
    };
    char *const middle = to + complete_results * row.dst, *const end = to + results * row.dst;
#pragma unroll 1
    while (to != middle) put(next(true));
#pragma unroll 1
    while (to != end) put(0);
  }
}

__device__ inline void pool_rolling_3x3(const Tile& tile, int items, const char* src, char* dst) {
#pragma unroll 1
  for (int item = threadIdx.x; item < items; item += kThreads) {
    if (!tile.table_size) {
      pool_rolling_strip<false, false>(tile, item, src, dst);
    } else {
      tile.backward ? pool_rolling_strip<false, true>(tile, item, src, dst)
                    : pool_rolling_strip<true, false>(tile, item, src, dst);
    }
  }
}

}  // namespace jaxpool::cuda
