// Cuts one step of a tile into the blocks that kernels take.
#pragma once

#include "cpu/schedule/axis_map.h"
#include "cpu/schedule/view.h"

namespace jaxpool::cpu {

// Going backward, long borders take two passes. The first pools to their positions, and the second
// adds those to the cells that they repeat.
enum class Pass { kOnly, kToPositions, kToCells };

// `maps` has the tile's place along each axis.
void plan_step(const Plan& plan, const std::vector<AxisMap>& maps, const Step& step,
               const View& src, const View& dst, const InstructionSet& isa, Program& program,
               Pass pass = Pass::kOnly);

}  // namespace jaxpool::cpu
