// How local moments are planned. Going forward, each pooled axis is a step with kernels of its own.
// Their gradient is a few ordinary transposed poolings, between a prologue and an epilogue.
#pragma once

#include "cpu/plan/plan.h"

namespace jaxpool::cpu {

// The buffers of a call's operands and results, which `Moments` lists.
int64_t operand_buffer(int operand);
int64_t result_buffer(const Moments& moments, int result);

// How many arrays pass from one step to the next.
int arrays_between_steps(const Moments& moments);

// Whether float32 sums about a pivot could miss the promised accuracy along this axis.
bool needs_float64_sums(const Problem& problem, const Axis& axis);

// Whether axis d has boxes that overlap enough to share their sums.
bool is_scanned(const Plan& plan, int d);

// Whether the step along axis d would gain from sources whose padding is written out.
bool wants_padded_rows(const Plan& plan, int d);

// The steps of a forward call.
std::vector<Step> moment_steps(const Plan& plan);

}  // namespace jaxpool::cpu
