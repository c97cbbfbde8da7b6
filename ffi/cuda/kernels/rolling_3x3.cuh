// Up to 3x3 taps, with rows at stride 1, where the channels are not whole packets. One pass sums a
// tile's rows and columns, and applies divisors that differ. Each row's sum stays in a register for
// the three results that hold it.
#pragma once

#include "cuda/kernels/passes.cuh"

namespace jaxpool::cuda {

template <bool kDivides, bool kWeighs>
__device__ inline void roll_strip(const Tile& tile, int item, const char* src, char* dst) {
  constexpr int K = kRolledTaps, kSize = sizeof(float);
  const Roll& r = tile.roll;
  const auto &rows = placement().axes[kRow], &columns = placement().axes[kColumn];
  const int channel = split_off(item, r.channels), x = split_off(item, r.columns);
  const int y = split_off(item, r.strips) * r.strip_rows, z = split_off(item, r.depth);
  const int results = min(rows.results - y, r.strip_rows);
  if (x >= columns.results || results <= 0) return;
  Taps<int> taps = r.taps(columns.first_result + x);
  taps.first = taps.count > 0 ? taps.first - columns.first_source : 0;
  const int sources = max(r.rows.limit - rows.first_source, 0);
  const int first = min(rows.first_result + y + r.rows.low - rows.first_source, sources);
  const int rolled = max(min(results, sources - first - (K - 1)), 0);  // whose last row exists

  const auto row = r.pitches[kRow], column = r.pitches[kColumn], outer = r.pitches[kOuter];
  src += channel * kSize + taps.first * column.src + first * row.src + z * r.pitches[kDepth].src;
  dst += channel * kSize + x * column.dst + y * row.dst + z * r.pitches[kDepth].dst;
  float weights[K];
  int steps[K];
#pragma unroll
  for (int t = 0; t < K; ++t) {
    steps[t] = t < taps.count ? row.src : 0;
    weights[t] = kWeighs ? reciprocal_of(divisor_of(tile, kColumn, taps.first + t)) : 1;
  }
  const float of_column = kDivides ? divisor_of(tile, kColumn, x) : 1;

#pragma unroll 1
  for (; item < r.outer; item += r.outer_step) {
    const char* from[K];
#pragma unroll
    for (int t = 0; t < K; ++t)
      from[t] = t < taps.count ? src + item * outer.src + t * column.src : placement().zeros;
    const float* divisor = shared<float>(tile.table) + (kWeighs ? first : y);
    const auto next = [&](bool exists) {
      float sum = 0;
      if (exists) {
        sum = load<float>(from[0]) * weights[0];
#pragma unroll
        for (int t = 1; t < K; ++t) sum += load<float>(from[t]) * weights[t];
        if (kWeighs) sum *= reciprocal_of(*divisor);
      }
#pragma unroll
      for (int t = 0; t < K; ++t) from[t] += steps[t];
      divisor += kWeighs;
      return sum;
    };
    const auto exists = [&](int i) {
      return static_cast<unsigned>(i) < static_cast<unsigned>(sources);
    };
    float two = next(exists(first)), one = next(exists(first + 1));
    two += one;
    char* to = dst + item * outer.dst;
    const auto put = [&](float newest) {
      const float whole = kDivides ? of_column * *divisor++ : 1;
      store(to, kDivides ? quotient(two + newest, whole, reciprocal_of(whole)) : two + newest);
      two = one + newest, one = newest, to += row.dst;
    };
    char *const middle = to + rolled * row.dst, *const end = to + results * row.dst;
#pragma unroll 1
    while (to != middle) put(next(true));
#pragma unroll 1
    while (to != end) put(0);
  }
}

__device__ inline void roll(const Tile& tile, int items, const char* src, char* dst) {
#pragma unroll 1
  for (int item = threadIdx.x; item < items; item += kThreads) {
    if (!tile.table_size) {
      roll_strip<false, false>(tile, item, src, dst);
    } else {
      tile.backward ? roll_strip<false, true>(tile, item, src, dst)
                    : roll_strip<true, false>(tile, item, src, dst);
    }
  }
}

}  // namespace jaxpool::cuda
