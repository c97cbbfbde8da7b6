// Cuts a plan's result into tiles.
#pragma once

#include "cpu/plan/plan.h"

namespace jaxpool::cpu {

// Sets `tile`, given the steps.
void choose_tiles(Plan& plan);

}  // namespace jaxpool::cpu
