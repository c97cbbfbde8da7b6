// Cuts the steps of one tile into the blocks that kernels take.
#pragma once

#include "cpu/axis_map.h"
#include "cpu/plan.h"

namespace jaxpool::cpu {

// `maps` has the tile's place along each axis.
void plan_tile(const Plan& plan, const std::vector<AxisMap>& maps, const InstructionSet& isa,
               Program& program);

}  // namespace jaxpool::cpu
