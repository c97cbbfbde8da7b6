// Writes a layout out as the tile kernel's arguments, and shares each pass among the threads.
#pragma once

#include "cuda/plan/layout.h"

namespace jaxpool::cuda {

Tile arguments_of(const Layout& layout);

}  // namespace jaxpool::cuda
