// Pools the ends of an axis with long borders apart from its interior, so that the interior keeps
// the kernels that take no map.
#pragma once

#include "cpu/schedule/blocks.h"

namespace jaxpool::cpu {

// As `plan_step`, for a step along that one axis.
void plan_long_borders(const Plan& plan, std::vector<AxisMap> maps, const Step& step,
                       const View& src, const View& dst, const InstructionSet& isa,
                       Program& program);

}  // namespace jaxpool::cpu
