// The first and the last step of a weighted mean, which apply its weights and their totals.
#pragma once

#include "cpu/schedule/view.h"

namespace jaxpool::cpu {

// Of the array in buffer kBefore or kAfter, by axis. It is 0 where the weights are shared.
std::vector<int64_t> weight_pitches(const Problem& problem, int64_t buffer);

// From the operand into a buffer, or from a buffer into the result.
void plan_weights(const Problem& problem, const View& src, const View& dst,
                  const InstructionSet& isa, Program& program);

}  // namespace jaxpool::cpu
