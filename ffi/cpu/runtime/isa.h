// Chooses the instruction set at run time.
#pragma once

#include <vector>

#include "cpu/kernel.h"

namespace jaxpool::cpu {

// Those that are built and that this CPU has, the best first.
std::vector<const InstructionSet*> available_instruction_sets();

// The one that the environment variable JAXPOOL_ISA names, or else the best. Throws
// std::invalid_argument if the variable names none that is available.
const InstructionSet& instruction_set();

}  // namespace jaxpool::cpu
