// The arguments that the running halves of all pooling kernels have in common.
#pragma once

#include "cpu/kernels/support/list.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The hardware's prefetcher stops at each page, so kernels prefetch by themselves. This lead is far
// enough to hide the latency of memory, and near enough for the nearest cache. Where several steps
// take turns, each needs twice as much.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kFurthestAhead = 32 << 10;  // the longest lead that the nearest cache still holds

// Adapts a lead to several rows that are read or written side by side. A prefetch that landed in
// another of those rows would come too late, so the lead passes them all, or stays mostly within
// its own.
inline int64_t lead_over(int64_t ahead, int64_t rows, int64_t row_bytes) {
  const int64_t within = min(ahead, row_bytes / 2), all = rows * row_bytes;
  if (rows <= 1 || within == ahead) return ahead;
  return all <= kFurthestAhead ? max(ahead, all) : within;
}

template <class T>
JAXPOOL_INLINE T* at(Buffers buffers, Place place) {
  return reinterpret_cast<T*>(buffers[place.buffer] + place.bytes);
}

// What every kernel's arguments start with: all of a block except its windows.
struct Frame {
  Place src, dst;
  Loop planes;
  int64_t lanes, divides;
  int64_t src_ahead, dst_ahead;      // how many bytes to prefetch ahead of each access, or 0
  const void *of_planes, *of_lanes;  // the factors of `Scaling`, in the type of the sums
  float offset, nudge;  // a mean is multiplied by `nudge`, to move a tie away from zero
  int64_t zero_point;

  // Scratch buffers are in the cache, and need no prefetching. More than two streams of sources
  // divide the lead among them, or their prefetches would crowd out the loads.
  Frame(const Block& block, Program& program, int64_t streams = 1)
      : src(block.src),
        dst(block.dst),
        planes(block.planes),
        lanes(block.lanes),
        divides(block.scaling.divides),
        src_ahead(src.buffer != kOperand ? 0 : kBytesAhead << (dst.buffer != kResult)),
        dst_ahead(dst.buffer != kResult ? 0 : kBytesAhead << (src.buffer != kOperand)),
        of_planes(keep_numbers(block.scaling.planes, planes.count, block, program)),
        of_lanes(keep_numbers(block.scaling.lanes, lanes, block, program)),
        offset(block.scaling.offsets_sources ? 0 : block.scaling.offset),
        nudge(block.scaling.ties_away ? 1 + 0x1p-23f : 1),
        zero_point(block.scaling.zero_point) {
    if (streams > 2) src_ahead = 2 * src_ahead / streams;
    if (!block.outer_axes) return;
    const Windows& w = block.outer[block.outer_axes - 1];
    if (!w.grid.window) return;  // the period of other windows is not a count of rows
    src_ahead = lead_over(src_ahead, w.shift, w.src_pitch * size_of(block.src_type));
    dst_ahead = lead_over(dst_ahead, w.period, w.dst_pitch * size_of(block.dst_type));
  }

  template <class T>
  JAXPOOL_INLINE const T* src_of(Buffers buffers, int64_t plane) const {
    return at<T>(buffers, src) + plane * planes.src_pitch;
  }
  template <class T>
  JAXPOOL_INLINE T* dst_of(Buffers buffers, int64_t plane) const {
    return at<T>(buffers, dst) + plane * planes.dst_pitch;
  }
  template <class S>
  JAXPOOL_INLINE S of_plane(int64_t plane) const {
    return of_planes ? static_cast<const S*>(of_planes)[plane] : 1;
  }

  // Scales N vectors of sums into what is stored. factor(i) gives the factor of vector i.
  template <class Src, class Dst, int N, class V, class Factor>
  JAXPOOL_INLINE void finish(V* v, Factor factor) const {
    if (sizeof(Src) != 2 && sizeof(Dst) != 2 && divides) {
      each<N>([&](auto i) JAXPOOL_LAMBDA { v[i] /= factor(i); });
    } else {
      each<N>([&](auto i) JAXPOOL_LAMBDA { v[i] *= factor(i); });
    }
    each<N>([&]([[maybe_unused]] auto i) JAXPOOL_LAMBDA {
      if constexpr (sizeof(Src) == 1 || sizeof(Dst) == 1) v[i] -= offset;
      // Floats from 2^23 on are whole numbers, so this sum rounds, and its low bits are the result.
      if constexpr (sizeof(Dst) == 1)
        v[i] = (V)((Mask<V>)(v[i] * nudge + 0x1.8p23f) + int32_t(zero_point));
    });
  }
};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
