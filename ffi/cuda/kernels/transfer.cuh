// Moves tiles into and out of shared memory, in whole packets except at the ends of runs.
#pragma once

#include "cuda/kernels/device.cuh"
#include "cuda/plan/tile.h"

namespace jaxpool::cuda {

// The position of an element within its packet.
template <class T>
__device__ inline int phase_of(const T* element) {
  return reinterpret_cast<uintptr_t>(element) % kPacketBytes / sizeof(T);
}

__device__ inline Placement& placement() { return *shared<Placement>(0); }

template <class S>
__device__ inline Scale<S> scale_of(const Tile& tile) {
  if constexpr (sizeof(S) == 4) {
    return tile.of_floats;
  } else {
    return tile.of_doubles;
  }
}

// Calls move_packet(pointer into the array, index in the buffer) for each whole packet of the tile
// that starts at `array`, and move_element likewise for each element left at the ends of runs.
template <bool kSources, class T, class MovePacket, class MoveElement>
__device__ inline void transfer(const Transfer& t, T* array, MovePacket move_packet,
                                MoveElement move_element) {
  constexpr int V = kPacketBytes / sizeof(T);
  const auto extent = [](int d) {
    return kSources ? placement().axes[d].sources : placement().axes[d].results;
  };
#pragma unroll 1
  for (int item = threadIdx.x; item < t.items; item += kThreads) {
    int rest = item, run = phase_of(array), runs = 1;
    const int length = extent(t.axis) * t.pitch, packet = split_off(rest, t.packets);
    T* at = array;
    bool exists = true;
#pragma unroll 1
    for (int l = 0; l < t.levels; ++l) {
      const int i = split_off(rest, t.level[l].extent), left = extent(t.level[l].axis) - i;
      exists &= left > 0, runs = l ? runs : left;
      run += i * t.level[l].shared_pitch, at += i * t.level[l].pitch;
    }
    int first = packet * V - (run & (V - 1));
    if (!exists) continue;
    at += first, run += first;
    const auto move_part = [&] {
#pragma unroll
      for (int v = 0; v < V; ++v) {
        if (static_cast<unsigned>(first + v) < static_cast<unsigned>(length))
          move_element(at + v, run + v);
      }
    };
    const auto advance = [&](int& left) {
      left -= t.step, at += t.array_step, run += t.shared_step;
    };
    if (t.crosses_runs && (first < 0 || first + V > length)) {
#pragma unroll 1
      for (; runs > 0; advance(runs)) move_part();
      continue;
    }
    int left = t.crosses_runs ? runs : length - first - V + 1;
    if (first < 0) move_part(), advance(left);
#pragma unroll 1
    for (; left > t.step; advance(left)) move_packet(at, run), advance(left), move_packet(at, run);
    if (left > 0) move_packet(at, run), advance(left);
    if (!t.crosses_runs && left > 1 - V) first = length - left - V + 1, move_part();
  }
}

// The copies are asynchronous, so the whole tile is in flight at once without occupying registers.
// Single 2-byte elements are too small for an asynchronous copy, and are assigned directly.
template <class T>
__device__ inline void start_loading(const Tile& tile, const T* src) {
  T* const buffer = shared<T>(tile.in.buffer);
  transfer<true>(
      tile.in, src,
      [&](const T* from, int to) { __pipeline_memcpy_async(buffer + to, from, kPacketBytes); },
      [&](const T* from, int to) {
        if constexpr (sizeof(T) > 2) __pipeline_memcpy_async(buffer + to, from, sizeof(T));
        if constexpr (sizeof(T) == 2) buffer[to] = *from;
      });
  __pipeline_commit();
}

// Converts the loaded sources to the type of the sums, in a second buffer.
template <class T, class S>
__device__ inline void widen(const Tile& tile) {
  constexpr int V = kPacketBytes / sizeof(T);
#pragma unroll 1
  for (int i = threadIdx.x; i < tile.widened_packets; i += kThreads) {
    const auto cells = load<Packet<T, V>>(shared<T>(tile.in.buffer) + i * V);
    Packet<S, V> sums;
#pragma unroll
    for (int v = 0; v < V; ++v) sums.lane[v] = convert<S>(cells.lane[v]);
    store(shared<S>(tile.widened) + i * V, sums);
  }
}

template <bool kDivides, class T, class S>
__device__ inline void store_means(const Tile& tile, T* dst) {
  constexpr int V = kPacketBytes / sizeof(T);
  const S* const buffer = shared<S>(tile.out.buffer);
  const S divisor = scale_of<S>(tile).divisor, reciprocal = scale_of<S>(tile).reciprocal;
  const auto mean = [&](S sum) {
    return convert<T>(kDivides ? quotient(sum, divisor, reciprocal) : sum * reciprocal);
  };
  const auto move_packet = [&](T* to, int from) {
    const auto sums = load<Packet<S, V>>(buffer + from);
    Packet<T, V> means;
#pragma unroll
    for (int v = 0; v < V; ++v) means.lane[v] = mean(sums.lane[v]);
    store(to, means);
  };
  transfer<false>(tile.out, dst, move_packet, [&](T* to, int from) { *to = mean(buffer[from]); });
}

}  // namespace jaxpool::cuda
