// What other kernels use of cascade.cc.
#pragma once

#include "cpu/kernels/support/descriptor.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

double cascade_cost(const Profile&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
