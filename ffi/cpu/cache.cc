#include "cpu/cache.h"

#include <map>
#include <mutex>

#include "cpu/isa.h"

namespace jaxpool::cpu {

// That is thousands of problems, so starting afresh beyond it is rare enough.
constexpr int64_t kMostBytes = 64 << 20;

std::shared_ptr<const Schedules> schedules_for(const Problem& problem) {
  static struct Cache {
    std::mutex mutex;
    std::map<Key, std::shared_ptr<const Schedules>> entries;
    int64_t bytes = 0;
  }& cache = *new Cache;  // XLA's threads may outlive the static destructors

  const Key key = key_of(problem);
  std::unique_lock lock(cache.mutex);
  if (auto found = cache.entries.find(key); found != cache.entries.end()) return found->second;
  lock.unlock();
  const auto schedules = std::make_shared<Schedules>();
  int64_t bytes = 0;
  for (const Plan& plan : make_plans(problem, instruction_set())) {
    bytes += schedules->emplace_back(plan, instruction_set()).bytes;
  }
  lock.lock();
  if (cache.bytes > kMostBytes) cache.entries.clear(), cache.bytes = 0;
  if (cache.entries.emplace(key, schedules).second) cache.bytes += bytes;
  return schedules;
}

}  // namespace jaxpool::cpu
