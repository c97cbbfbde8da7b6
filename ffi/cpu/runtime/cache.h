// Plans and schedules a problem for this machine's instruction set, unless that is in the cache.
#pragma once

#include <memory>

#include "cpu/schedule/schedule.h"

namespace jaxpool::cpu {

std::shared_ptr<const Schedules> schedules_for(const Problem& problem);

}  // namespace jaxpool::cpu
