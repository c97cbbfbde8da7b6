// What other kernels use of slide.cc.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// It shifts by up to a vector, which only the widest vectors do in one instruction.
constexpr int kLeastSlidBytes = 64;

// It first reads the sources before result 0. A shorter row than this does not repay that.
constexpr int64_t kLeastSlidVectors = 4;

// Whether it takes windows of `taps` sources that lie `step` elements apart.
inline bool can_slide(int64_t taps, int64_t step, int64_t width) {
  return JAXPOOL_VECTOR_BYTES >= kLeastSlidBytes && taps / 2 * step <= width;
}

// The block's lanes are a whole row of results, and the grid and `sources` count elements.
void plan_slid_row(const Block&, const Grid&, int64_t sources, const double* weights, Program&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
