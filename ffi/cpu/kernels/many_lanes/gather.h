// What other kernels use of gather.cc, the most general one.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// A kernel stores up to this many copies of a result from its registers. More would be more streams
// than the hardware follows.
constexpr int64_t kMostCopies = 4;

Planner plan_gather;

// Plans a gather whose sources are the sums of `count` arrays, which are all laid out alike.
void plan_sum_of_arrays(const Block&, const Place* arrays, int64_t count, Program&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
