// Keeps the schedules of recent problems, since making one takes longer than most calls.
#pragma once

#include <memory>

#include "cpu/schedule/schedule.h"

namespace jaxpool::cpu {

std::shared_ptr<const Schedules> schedules_for(const Problem& problem);

}  // namespace jaxpool::cpu
