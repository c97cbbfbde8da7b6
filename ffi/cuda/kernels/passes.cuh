// The passes over a tile in shared memory. They may compute on garbage: the gaps between runs, and
// the parts of a tile beyond the array's end. Those values are never written to the result array.
#pragma once

#include "cuda/kernels/transfer.cuh"

namespace jaxpool::cuda {

// Where an item starts in the two buffers and in the table of divisors. The pointers do not yet
// include `along`, its index on the pass's axis.
struct Item {
  int along;
  const char* src;
  char* dst;
  const char* table_entry;
  int trips;
};

// Sums up to K taps. A missing tap reads zeros and never advances, so trips need no test for it.
template <class P, int K>
__device__ inline void sum_unrolled(const Pass& pass, Item item) {
  const auto& place = placement().axes[pass.axis];
  if (item.along >= place.results) return;
  const Taps<int> taps = pass.taps(place.first_result + item.along);
  const char* const first =
      item.src + (taps.count > 0 ? taps.first - place.first_source : 0) * pass.along.src_pitch;
  const char* src[K];
  int step[K];
  char* dst = item.dst + item.along * pass.along.dst_pitch;
#pragma unroll
  for (int t = 0; t < K; ++t) {
    src[t] = t < taps.count ? first + t * pass.along.src_pitch : placement().zeros;
    step[t] = t < taps.count ? pass.src_step : 0;
  }
  const int dst_step = pass.dst_step;
  const auto trip = [&] {
    P sum = load<P>(src[0]);
#pragma unroll
    for (int t = 0; t < K; src[t] += step[t], ++t) {
      if (t) sum += load<P>(src[t]);
    }
    store(dst, sum), dst += dst_step;
  };
  const char* const end = dst + item.trips * dst_step;
  if (item.trips % 2) trip();
#pragma unroll 1
  while (dst != end) trip(), trip();
}

// Sums any number of taps. With kRotates, threads whose windows would share a bank start at
// different taps, and wrap around.
template <class P, bool kRotates>
__device__ inline void sum_in_loop(const Tile& tile, const Pass& pass, Item item) {
  const auto& place = placement().axes[pass.axis];
  if (item.along >= place.results) return;
  const auto& axis = tile.axes[pass.axis].axis;
  const int result = place.first_result + item.along;
  Taps<int> taps = tile.axes[pass.axis].has_spans ? pass.taps(result)
                   : tile.backward                ? axis.windows_of(result)
                                                  : axis.cells_of(result);
  taps = taps.count > 0 ? Taps<int>{taps.first - place.first_source, taps.count} : Taps<int>{};
  const int start = kRotates ? static_cast<int>(threadIdx.x & pass.rotation) : 0;
  const char* src = item.src + taps.first * pass.along.src_pitch;
  char* dst = item.dst + item.along * pass.along.dst_pitch;
#pragma unroll 1
  for (int trip = 0; trip < item.trips; ++trip, src += pass.src_step, dst += pass.dst_step) {
    const char* const end = src + taps.count * pass.tap_pitch;
    const char* tap = src + (start < taps.count ? start : 0) * pass.tap_pitch;
    int left = taps.count;
    const auto next = [&] {
      const P cell = load<P>(tap);
      tap = kRotates && tap + pass.tap_pitch == end ? src : tap + pass.tap_pitch;
      return cell;
    };
    P sum{};
#pragma unroll 1
    for (; left >= 4; left -= 4) {  // adding in pairs also shortens the chain of roundings
      P a = next(), b = next(), c = next(), d = next();
      sum += (a += b) += (c += d);
    }
#pragma unroll 1
    for (; left > 0; --left) sum += next();
    store(dst, sum);
  }
}

// Sums kRegisterScanResults neighbouring windows at stride 1. The taps that they all share are
// summed once, and those on either side as running sums in registers.
template <class P>
__device__ inline void scan_in_registers(const Pass& pass, Item item) {
  constexpr int R = kRegisterScanResults;
  const auto& place = placement().axes[pass.axis];
  const int results = place.results - item.along * R, k = pass.taps.high - pass.taps.low;
  if (results <= 0) return;
  const int first = place.first_result + item.along * R + pass.taps.low - place.first_source;
  const int sources = max(min(place.sources, pass.taps.limit - place.first_source), 0);
  const int begin = min(max(first + R - 1, 0), sources), common = min(first + k, sources) - begin;
  const int src_pitch = pass.along.src_pitch, dst_pitch = pass.along.dst_pitch;
  const char* src = item.src;
  char* dst = item.dst + item.along * R * dst_pitch;
#pragma unroll 1
  for (int trip = 0; trip < item.trips; ++trip, src += pass.src_step, dst += pass.dst_step) {
    const auto add = [&](P& sum, int i) {
      if (static_cast<unsigned>(i) < static_cast<unsigned>(sources))
        sum += load<P>(src + i * src_pitch);
    };
    P sums[R] = {}, above{};
    const char* tap = src + begin * src_pitch;
    int left = common;
#pragma unroll 1
    for (; left >= 4; left -= 4) {
#pragma unroll
      for (int t = 0; t < 4; ++t, tap += src_pitch) sums[R - 1] += load<P>(tap);
    }
#pragma unroll
    for (int t = 0; t < 3; ++t) {
      if (t < left) sums[R - 1] += load<P>(tap + t * src_pitch);
    }
#pragma unroll
    for (int r = R - 2; r >= 0; --r) add(sums[r] = sums[r + 1], first + r);
#pragma unroll
    for (int r = 0; r < R; ++r) {
      if (r) add(above, first + k - 1 + r), sums[r] += above;
      if (r < results) store(dst + r * dst_pitch, sums[r]);
    }
  }
}

// Sums a group of overlapping windows that all contain one position, the pivot. Each result is a
// running sum down from the pivot plus a running sum up from it, so nothing is subtracted.
//
// Positions count cells. Windows lie at every stride-th position, whether they are the results
// (forward) or the sources (backward).
template <class P, bool kStrided>
__device__ inline void scan(const Tile& tile, const Pass& pass, Item item) {
  const auto& place = placement().axes[pass.axis];
  const auto& axis = tile.axes[pass.axis].axis;
  const int k = axis.window, stride = kStrided ? int{axis.stride} : 1;
  const bool backward = tile.backward;
  const int origin = backward
                         ? place.first_result + axis.pad_low - k + 1 - place.first_source * stride
                         : place.first_result * stride - axis.pad_low - place.first_source;
  const int uncropped = axis.data_end - place.first_source;
  const unsigned sources = backward || place.sources < uncropped ? place.sources
                           : uncropped > 0                       ? uncropped
                                                                 : 0;
  const int results = place.results;
  const int group = kStrided && !backward ? ((k - 1) / axis.stride + 1) * stride : k;
  const int first = item.along * group;

  // The index of the cell or window at a position. It is out of range if no window lies there.
  const auto index = [&](int position, bool is_window) -> unsigned {
    if (!kStrided || !is_window) return position;
    return position >= 0 && position % axis.stride == 0 ? position / axis.stride : -1;
  };
  const int src_pitch = pass.along.src_pitch, dst_pitch = pass.along.dst_pitch;
  const int positions = backward ? results : (results - 1) * stride + 1;
  if (first >= positions) return;
  P sum{};
  const auto add = [&](int position) {
    const unsigned i = index(origin + position, backward);
    if (i < sources) sum += load<P>(item.src + static_cast<int>(i) * src_pitch);
  };
  const int end = first + k < positions ? first + k : positions;
#pragma unroll 1
  for (int position = first + k - 1; position >= end; --position) add(position);
#pragma unroll 4
  for (int position = end - 1; position >= first; --position) {
    add(position);
    const int i = index(position, !backward);
    if (!kStrided || i >= 0) store(item.dst + i * dst_pitch, sum);
  }
  sum = {};
#pragma unroll 4
  for (int position = first + 1; position < end; ++position) {
    add(position + k - 1);
    const int i = index(position, !backward);
    if (!kStrided || i >= 0)
      store(item.dst + i * dst_pitch, load<P>(item.dst + i * dst_pitch) += sum);
  }
}

// Axis d's factor of the divisor of the tile's window i. It is 1 if all windows share the factor,
// or if i lies beyond the tile.
__device__ inline int divisor_of(const Tile& tile, int d, int i) {
  const auto& place = placement().axes[d];
  if (i >= (tile.backward ? place.sources : place.results)) return 1;
  i += tile.backward ? place.first_source : place.first_result;
  const TiledAxis& a = tile.axes[d];
  return a.has_spans || !a.divisors.pitch ? a.divisors(i).count : a.axis.divisor(i);
}

// Fills the table with the divisor of each row of windows, without the column's factor.
template <class S>
__device__ inline void tabulate_divisors(const Tile& tile) {
#pragma unroll 1
  for (int entry = threadIdx.x; entry < tile.table_size; entry += kThreads) {
    int rest = entry;
    const int row = split_off(rest, tile.table_rows), depth = split_off(rest, tile.table_depth);
    shared<S>(tile.table)[entry] =
        scale_of<S>(tile).divisor * divisor_of(tile, kRow, row) * divisor_of(tile, kDepth, depth);
  }
}

template <class S, int V>
__device__ inline void divide(const Tile& tile, const Pass& pass, Item item) {
  const S of_column = divisor_of(tile, kColumn, item.along);
  char* sums = item.dst + item.along * pass.along.dst_pitch;
  const char* entry = item.table_entry;
  const int step = pass.dst_step, table_step = pass.table_step;
#pragma unroll 1
  for (const char* const end = sums + item.trips * step; sums != end;
       sums += step, entry += table_step) {
    const S divisor = of_column * load<S>(entry);
    S reciprocal = reciprocal_of(divisor);
    if (sizeof(S) == 8) reciprocal = quotient<S>(1, divisor, reciprocal);
    auto means = load<Packet<S, V>>(sums);
#pragma unroll
    for (int v = 0; v < V; ++v) means.lane[v] = quotient(means.lane[v], divisor, reciprocal);
    store(sums, means);
  }
}

// `src` and `dst` are where the tile starts in the two buffers.
template <class S, int V>
__device__ inline void run_pass(const Tile& tile, const Pass& pass, const char* src, char* dst) {
  using P = Packet<S, V>;
#pragma unroll 1
  for (int i = threadIdx.x; i < pass.items; i += kThreads) {
    int rest = i;
    const int lane = split_off(rest, pass.lanes.count), along = split_off(rest, pass.along.count);
    const int leading = pass.leading_axes > 1 ? split_off(rest, pass.leading[0].count) : rest;
    Item item{along, src + lane * int{sizeof(P)} + leading * pass.leading[0].src_pitch,
              dst + lane * int{sizeof(P)} + leading * pass.leading[0].dst_pitch,
              shared<char>(tile.table) + leading * pass.leading[0].table_pitch,
              pass.trips - (lane >= pass.first_short_lane || leading >= pass.first_short_leading)};
#pragma unroll 1
    for (int l = 1; l < pass.leading_axes; ++l) {
      const int j = split_off(rest, pass.leading[l].count);
      item.src += j * pass.leading[l].src_pitch, item.dst += j * pass.leading[l].dst_pitch;
      item.table_entry += j * pass.leading[l].table_pitch;
    }
    if (sizeof(S) == 4 && pass.kind < kLoop) {
      with_taps(pass.kind, [&](auto taps) { sum_unrolled<P, decltype(taps)::value>(pass, item); });
    } else if (pass.kind <= kLoop) {
      pass.rotation ? sum_in_loop<P, true>(tile, pass, item)
                    : sum_in_loop<P, false>(tile, pass, item);
    } else if (pass.kind <= kStridedScan) {
      pass.kind == kScan ? scan<P, false>(tile, pass, item) : scan<P, true>(tile, pass, item);
    } else if (sizeof(S) == 4 && pass.kind > kDivide) {
      scan_in_registers<P>(pass, item);
    } else {
      divide<S, V>(tile, pass, item);
    }
  }
}

}  // namespace jaxpool::cuda
