// Plans one tile of local moments, or of their gradient.
#pragma once

#include "cpu/schedule/tile.h"

namespace jaxpool::cpu {

void plan_moments(const Tile& tile);
void plan_moment_gradients(const Tile& tile);

}  // namespace jaxpool::cpu
