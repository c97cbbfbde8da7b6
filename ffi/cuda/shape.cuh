// A problem as the kernels see it, in their type of index.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cuda/plan.h"

namespace jaxpool::cuda {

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
    const uint32_t high =
        static_cast<uint32_t>(uint64_t{d.multiplier} * static_cast<uint32_t>(n) >> 32);
    return static_cast<int32_t>((high + n) >> d.shift);
  }
  friend JAXPOOL_HOST_DEVICE int32_t operator%(int32_t n, FastDivisor d) {
    return n - n / d * d.value;
  }
};

template <class Index>
using Divisor = std::conditional_t<sizeof(Index) == 4, FastDivisor, Index>;

// The blocks that a multiprocessor should hold at least. It sets the registers of each thread.
template <class Index>
constexpr int kResidentBlocks = sizeof(Index) == 4 ? 2 : 1;

// Returns n % d and leaves n / d in n.
template <class Index, class D>
__device__ inline Index split_off(Index& n, D d) {
  const Index quotient = n / d, rest = n - quotient * d;
  n = quotient;
  return rest;
}

// One axis, in the direction of the call.
template <class Index>
struct Side {
  BasicAxis<Index, Divisor<Index>> axis;
  Divisor<Index> results;
  Index sources, step, most_taps;
  bool backward;
  bool uniform;  // then the divisor is part of the overall scale

  Side() = default;
  Side(const Problem& problem, const Axis& a) {
    using D = Divisor<Index>;
    axis = {D(a.size),          D(a.windows),     Index(a.window),   D(a.stride),
            D(a.dilation),      Index(a.pad_low), Index(a.data_end), Index(a.count_begin),
            Index(a.count_end), D(a.common),      D(a.window_step),  Index(a.inverse),
            a.averaged};
    backward = problem.backward;
    results = D(problem.results(a));
    sources = Index(problem.sources(a));
    step = Index(backward ? a.window_step : a.dilation);
    most_taps = Index(jaxpool::most_taps(a, backward));
    uniform = has_uniform_divisor(a);
  }

  __device__ Taps<Index> taps(Index result) const {
    const Taps<Index> found = backward ? axis.windows_of(result) : axis.cells_of(result);
    return {found.count ? found.first : 0, found.count};
  }
  __device__ Index lowest_source(Index result) const {
    return backward ? axis.lowest_window(result) : axis.lowest_cell(result);
  }

  __device__ bool weighted() const { return backward && !uniform; }

  // Divisors belong to windows: the sources going backward, and the results going forward.
  template <class S>
  __device__ S weight(Taps<Index> taps, Index tap) const {
    return weighted() ? reciprocal<S>(taps.first + tap * step) : S{1};
  }
  template <class S>
  __device__ S scale(Index result) const {
    return !backward && !uniform ? reciprocal<S>(result) : S{1};
  }

 private:
  // Exact division is a subroutine call on the GPU. Two units in the last place do no harm here.
  template <class S>
  __device__ S reciprocal(Index window) const {
    const S divisor = static_cast<S>(axis.divisor(window));
    if constexpr (sizeof(S) == 4) {
      return __fdividef(1, divisor);
    } else {
      return 1 / divisor;
    }
  }
};

template <class Index>
struct Shape {
  Side<Index> depth, row, column;
  Index channels, result_rows;
  Index row_pitch, depth_pitch;  // of the sources
  Index row_step, depth_step;    // between taps
  double scale;
  int64_t blocks;

  explicit Shape(const Plan& plan)
      : depth(plan.problem, plan.problem.axes[1]),
        row(plan.problem, plan.problem.axes[2]),
        column(plan.problem, plan.problem.axes[3]),
        channels(Index(plan.problem.axes[4].size)),
        result_rows(Index(plan.problem.axes[0].size) * depth.results * row.results),
        row_pitch(column.sources * channels),
        depth_pitch(row.sources * row_pitch),
        row_step(std::min(row.step, row.sources) * row_pitch),
        depth_step(std::min(depth.step, depth.sources) * depth_pitch),
        scale(1 / uniform_divisor(plan.problem)),
        blocks(plan.blocks) {}
};

// The rows of sources that one row of results reads.
template <class Index, class S>
struct SourceRows {
  Index offset;  // of the first
  Taps<Index> depth, row;
  S scale;

  SourceRows() = default;
  __device__ SourceRows(const Shape<Index>& shape, Index result_row) {
    const Index y = split_off(result_row, shape.row.results);
    const Index z = split_off(result_row, shape.depth.results);
    depth = shape.depth.taps(z);
    row = shape.row.taps(y);
    offset = (result_row * shape.depth.sources + depth.first) * shape.depth_pitch +
             row.first * shape.row_pitch;
    scale = static_cast<S>(shape.scale) * shape.depth.template scale<S>(z) *
            shape.row.template scale<S>(y);
  }

  __device__ Index at(const Shape<Index>& shape, Index z, Index y) const {
    return offset + z * shape.depth_step + y * shape.row_step;
  }
  __device__ S weight(const Shape<Index>& shape, Index z, Index y) const {
    return shape.depth.template weight<S>(depth, z) * shape.row.template weight<S>(row, y);
  }
};

// V neighbouring channels, moved in one access.
template <class T, int V>
struct alignas(V * sizeof(T)) Packet {
  T lane[V];
};

template <class S, class T>
__device__ inline S widen(T value) {
  if constexpr (sizeof(T) == 2) {
    return static_cast<float>(value);
  } else {
    return static_cast<S>(value);
  }
}

template <class T, class S>
__device__ inline T narrow(S sum) {
  if constexpr (sizeof(T) == 2) {
    return T(static_cast<float>(sum));  // rounds to nearest even
  } else {
    return static_cast<T>(sum);
  }
}

template <class S, int V>
struct Sums {
  S lane[V] = {};

  template <class T>
  __device__ void add(const Packet<T, V>& packet, S weight) {
#pragma unroll
    for (int v = 0; v < V; ++v) lane[v] += widen<S>(packet.lane[v]) * weight;
  }

  __device__ void add(const Sums& other, S weight) {
#pragma unroll
    for (int v = 0; v < V; ++v) lane[v] += other.lane[v] * weight;
  }

  template <class T>
  __device__ void store(T* to, S scale) const {
    Packet<T, V> packet;
#pragma unroll
    for (int v = 0; v < V; ++v) packet.lane[v] = narrow<T>(lane[v] * scale);
    *reinterpret_cast<Packet<T, V>*>(to) = packet;
  }
};

// Adds `count` taps, `pitch` apart, with `weight(i)` on tap i if the side is weighted.
template <class T, class S, int V, class Index, class Weight>
__device__ inline void add_taps(Sums<S, V>& sums, const T* from, Index count, Index pitch,
                                const Side<Index>& side, Weight weight) {
  const auto load = [&](Index i) {
    return *reinterpret_cast<const Packet<T, V>*>(from + i * pitch);
  };
  if (side.weighted()) {
#pragma unroll 1
    for (Index i = 0; i < count; ++i) sums.add(load(i), weight(i));
    return;
  }
  constexpr int kInFlight = 4;  // loads that wait for the memory together
#pragma unroll 1
  for (Index first = 0; first < count; first += kInFlight) {
    Packet<T, V> packets[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i < count) packets[i] = load(first + i);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) sums.add(packets[i], S{1});
  }
}

// The block's dynamic shared memory.
#ifdef __CUDACC__
__device__ inline char* shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}
#endif

}  // namespace jaxpool::cuda
