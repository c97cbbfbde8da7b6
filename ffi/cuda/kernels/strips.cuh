// The strip kernel, for windows that are short or hardly overlap, where the channels are whole
// packets. A thread computes one packet of each result in a strip of rows, and reads straight from
// the array. Columns that neighbouring threads share come from the cache.
#pragma once

#include "cuda/kernels/device.cuh"
#include "cuda/plan/strips.h"

namespace jaxpool::cuda {

// K is the most taps that a result has in one row. With kLong, it is how many are loaded at once.
template <class T, int K, bool kRolling, bool kDividesSources, bool kPoolsDepth, bool kLong = false>
__device__ inline void pool_strip(const Strips& s, const T* src, T* dst, int z, int y, int x) {
  constexpr int V = kPacketBytes / sizeof(T);
  using Sums = Packet<float, V>;
  const auto &depth = s.axes[kDepth], &row = s.axes[kRow], &column = s.axes[kColumn];
  const auto divisor_of = [](const auto& axis, int i) { return float(axis.divisors(i).count); };
  const Taps<int> layers = kPoolsDepth ? depth.taps(z) : Taps<int>{z, 1}, columns = column.taps(x);
  if (layers.count > 0 && columns.count > 0)
    src += layers.first * depth.src_pitch + columns.first * column.src_pitch;
  float weights[K];
#pragma unroll
  for (int t = 0; t < K; ++t)
    weights[t] = kDividesSources && t < columns.count
                     ? reciprocal_of(divisor_of(column, columns.first + t))
                     : 1;

  const auto add_long_row = [&](Sums& sums, int source) {
    const T* from = src + source * row.src_pitch;
#pragma unroll 1
    for (int left = columns.count; left > 0; left -= K, from += K * column.src_pitch) {
      Packet<T, V> cells[K] = {};
#pragma unroll
      for (int t = 0; t < K; ++t) {
        if (t < left) cells[t] = load<Packet<T, V>>(from + t * column.src_pitch);
      }
#pragma unroll
      for (int v = 0; v < V; ++v) {
        float part = convert<float>(cells[0].lane[v]);
#pragma unroll
        for (int t = 1; t < K; ++t) part += convert<float>(cells[t].lane[v]);
        sums.lane[v] += part;
      }
    }
  };
  const auto add_row = [&](Sums& sums, int source) {
    const T* from = src + source * row.src_pitch;
#pragma unroll 1
    for (int layer = 0; layer < layers.count; ++layer, from += depth.src_pitch) {
      const float weight =
          kDividesSources
              ? reciprocal_of(divisor_of(row, source) *
                              (kPoolsDepth ? divisor_of(depth, layers.first + layer) : 1))
              : 1;
      Packet<T, V> cells[K] = {};
#pragma unroll
      for (int t = 0; t < K; ++t) {
        if (t < columns.count) cells[t] = load<Packet<T, V>>(from + t * column.src_pitch);
      }
#pragma unroll
      for (int t = 0; t < K; ++t) {
#pragma unroll
        for (int v = 0; v < V; ++v)
          sums.lane[v] += convert<float>(cells[t].lane[v]) * (weight * weights[t]);
      }
    }
  };

  const float divisor =
      s.divides_results
          ? s.scale.divisor * (kPoolsDepth ? divisor_of(depth, z) : 1) * divisor_of(column, x)
          : 0;
  const int end = y + s.strip_rows < s.rows ? y + s.strip_rows : s.rows;
  Sums last_row{}, last_two_rows{};  // rolling sums of source rows
  Packet<T, V> means{};
  Taps<int> before{0, 0};
#pragma unroll 1
  for (int i = kRolling ? y + 1 - kRollingTaps : y; i < end; ++i) {
    Sums sums{};
    if constexpr (kRolling) {
      const int source = i + row.taps.high - 1;
      if (source >= 0 && source < row.taps.limit) add_row(sums, source);
      const Sums newest = sums;
      sums += last_two_rows, last_two_rows = last_row, last_two_rows += newest, last_row = newest;
      if (i < y) continue;
    } else {
      const Taps<int> rows = row.taps(i);
      // A result with the same taps as the one above it has the same value, unless it has its own
      // divisor.
      const bool repeats =
          !s.divides_results && rows.first == before.first && rows.count == before.count;
      before = rows;
      if (repeats) {
        store(dst + i * row.dst_pitch, means);
        continue;
      }
#pragma unroll 1
      for (int r = rows.first; r < rows.first + rows.count; ++r)
        kLong ? add_long_row(sums, r) : add_row(sums, r);
    }
    if (s.divides_results) {
      const float whole = divisor * divisor_of(row, i), reciprocal = reciprocal_of(whole);
#pragma unroll
      for (int v = 0; v < V; ++v)
        means.lane[v] = convert<T>(sizeof(T) == 2 ? sums.lane[v] * reciprocal
                                                  : quotient(sums.lane[v], whole, reciprocal));
    } else {
#pragma unroll
      for (int v = 0; v < V; ++v) means.lane[v] = convert<T>(sums.lane[v] * s.scale.reciprocal);
    }
    store(dst + i * row.dst_pitch, means);
  }
}

template <class T, bool kPoolsDepth>
__device__ inline void pool_strip(const Strips& s, const T* src, T* dst, int z, int y, int x) {
  if (s.is_rolling && !s.divides_sources)
    return pool_strip<T, kRollingTaps, true, false, kPoolsDepth>(s, src, dst, z, y, x);
  if constexpr (sizeof(T) > 2) {
    if (s.is_rolling)
      return pool_strip<T, kRollingTaps, true, true, kPoolsDepth>(s, src, dst, z, y, x);
  }
  with_taps(s.column_taps, [&](auto taps) {
    constexpr int K = decltype(taps)::value;
    s.divides_sources ? pool_strip<T, K, false, true, kPoolsDepth>(s, src, dst, z, y, x)
                      : pool_strip<T, K, false, false, kPoolsDepth>(s, src, dst, z, y, x);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    pool_strips(const __grid_constant__ Strips s, const T* __restrict__ src, T* __restrict__ dst) {
  int item = blockIdx.x * kThreads + threadIdx.x;
  if (item >= s.items) return;
  const int channel = split_off(item, s.axes[kChannel].items) * (kPacketBytes / sizeof(T));
  const int x = split_off(item, s.axes[kColumn].items);
  const int y = split_off(item, s.axes[kRow].items) * s.strip_rows;
  const int z = split_off(item, s.axes[kDepth].items);
  src += int64_t{item} * s.axes[kOuter].src_pitch + channel;
  dst += int64_t{item} * s.axes[kOuter].dst_pitch +
         (z * s.axes[kDepth].dst_pitch + x * s.axes[kColumn].dst_pitch + channel);
  if (s.column_taps > kMostUnrolledTaps)
    return pool_strip<T, kTapsLoadedAtOnce, false, false, false, true>(s, src, dst, z, y, x);
  // Half precision always takes the form with a depth loop: it has no registers to spare for both.
  sizeof(T) == 2 || s.pools_depth ? pool_strip<T, true>(s, src, dst, z, y, x)
                                  : pool_strip<T, false>(s, src, dst, z, y, x);
}

}  // namespace jaxpool::cuda
