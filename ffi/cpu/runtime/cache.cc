#include "cpu/runtime/cache.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "cpu/runtime/isa.h"

namespace jaxpool::cpu {

// That is thousands of problems, so starting afresh beyond it is rare enough.
constexpr int64_t kMostBytes = 64 << 20;
// Plans for huge arrays can pass it by themselves. Those of one program must not evict each other.
constexpr int64_t kLargestPlansKept = 8;

std::shared_ptr<const Schedules> schedules_for(const Problem& problem) {
  static struct Cache {
    std::mutex mutex;
    std::map<Key, std::shared_ptr<const Schedules>> entries;
    int64_t bytes = 0, largest = 0;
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
  if (cache.bytes > std::max(kMostBytes, kLargestPlansKept * cache.largest))
    cache.entries.clear(), cache.bytes = cache.largest = 0;
  cache.largest = std::max(cache.largest, bytes);
  if (cache.entries.emplace(key, schedules).second) cache.bytes += bytes;
  return schedules;
}

}  // namespace jaxpool::cpu
