#include "cpu/runtime/cache.h"

#include "cpu/runtime/isa.h"
#include "plan_cache.h"

namespace jaxpool::cpu {

std::shared_ptr<const Schedules> schedules_for(const Problem& problem) {
  return cached_plan<Schedules>(key_of(problem), [&] {
    const auto schedules = std::make_shared<Schedules>();
    int64_t bytes = 0;
    for (const Plan& plan : make_plans(problem, instruction_set()))
      bytes += schedules->emplace_back(plan, instruction_set()).bytes;
    return std::pair(schedules, bytes);
  });
}

}  // namespace jaxpool::cpu
