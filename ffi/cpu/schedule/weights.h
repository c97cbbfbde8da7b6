// The prologue and the epilogue of a weighted mean, which apply its weights and their totals.
#pragma once

#include "cpu/schedule/view.h"

namespace jaxpool::cpu {

void plan_weights(const Plan& plan, const Step& step, const View& src, const View& dst,
                  const InstructionSet& isa, Program& program);

}  // namespace jaxpool::cpu
