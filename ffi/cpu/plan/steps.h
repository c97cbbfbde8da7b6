// Groups a plan's pooled axes into steps, and orders those.
#pragma once

#include "cpu/plan/plan.h"

namespace jaxpool::cpu {

// Sets `steps` and `is_taken_whole`. The kernels say which axes they want in one step.
void choose_steps(Plan& plan, const InstructionSet& isa);

}  // namespace jaxpool::cpu
