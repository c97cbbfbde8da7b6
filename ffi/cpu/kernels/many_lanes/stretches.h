// What the gather and the short tapered kernel use of stretches.cc.
#pragma once

#include "cpu/kernels/support/blocks.h"
#include "cpu/kernels/support/frame.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

constexpr int kMostStretchTaps = 11;  // their weights and one strip fill the 16 registers of AVX2

// Results that are alike. There are `repeats.count` of them, and each has `lanes`.
struct Stretch {
  int64_t src, dst, lanes;
  Loop repeats;
  Kept<int64_t> offsets;  // of the taps, from `src`
  const void* weights;
  double factor;
  int64_t fresh;  // a bit for each tap that no earlier result has read, and is worth prefetching
};

// Whether there are loops for the block's types and lanes.
bool takes_stretches(const Block&);

void plan_stretches(const Block&, Frame, List<Stretch>, Program&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
