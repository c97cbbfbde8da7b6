// The innermost loops of the kernels that sum in registers.
#pragma once

#include "cpu/kernel.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

constexpr int kMostTaps = 32;        // added one after another, which bounds the rounding error
constexpr int kLeastSharedTaps = 5;  // in full precision, fewer are as quick to load again

// Rows of results, each the sum of the same taps, at every lane.
struct Sweep {
  const char* src;
  char* dst;
  DType src_type, dst_type;
  Prefetching prefetching;
  Loop rows;
  int64_t lanes;
  Scaling scaling;  // whose planes are the rows

  int taps;
  int64_t offsets[kMostTaps];  // in bytes, since they may lead into other buffers
  bool weighted;
  double weights[kMostTaps];

  // Each result is stored `copies` times, `copy_pitch` apart, from each of these places on.
  const int64_t* places;
  int64_t place_count, copies, copy_pitch;
};

void sum_taps(const Sweep& sweep);

// For taps that are `window` neighbouring rows, and then the same again from other offsets. Each
// source is loaded once for several results. Returns false, with nothing done, if that would not
// pay.
bool sum_overlaps(const Sweep& sweep, int window);

void sum_spans(const Block& block, const Table& table);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
