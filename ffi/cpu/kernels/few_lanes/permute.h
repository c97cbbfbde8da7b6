// What other kernels use of permute.cc.
#pragma once

#include "cpu/kernels/support/descriptor.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

constexpr int64_t kMostPermutedRows = 2;  // it can add up this many outer rows as it loads

bool suits_permute(const Profile&);
double permute_cost(const Profile&);
Planner plan_permute;

}  // namespace jaxpool::cpu::JAXPOOL_ISA
