// Mends results that are infinite only because a sum overflowed before it was divided.
#pragma once

#include "cpu/runtime/worker.h"

namespace jaxpool::cpu {

// Gradients and area resizing weigh their sources by whole numbers and divide last, so their sums
// can overflow where neither the result nor a plain sum of its sources does. So can the distances
// from a huge pivot, in local moments.
bool can_overflow_early(const Problem& problem);

// Pools a scaled-down copy of the operand, and takes from that the results that are not finite.
// Local moments are summed again in float64 instead.
void mend_overflow(const Schedules& schedules, Addresses arrays);

}  // namespace jaxpool::cpu
