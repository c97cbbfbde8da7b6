// Keeps the plans of recent problems, since making one takes longer than most calls.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "problem.h"

namespace jaxpool {

// Returns the plan that is kept for `key`. If there is none, `make()` returns a shared pointer to a
// new one, and the bytes that it holds. Each type of `make` has a cache of its own.
template <class Plan, class Make>
std::shared_ptr<const Plan> cached_plan(const Key& key, Make make) {
  // This holds thousands of plans, so simply starting afresh beyond it is rare enough.
  constexpr int64_t kMostBytes = 64 << 20;
  // One plan for a huge array can pass that by itself. Those of one program must not evict each
  // other, so the limit grows to hold this many of the largest.
  constexpr int64_t kLargestPlansKept = 8;
  static struct Cache {
    std::mutex mutex;
    std::map<Key, std::shared_ptr<const Plan>> plans;
    int64_t bytes = 0, largest = 0;
  }& cache = *new Cache;  // never destroyed, since XLA's threads may outlive the static destructors

  std::unique_lock lock(cache.mutex);
  if (const auto found = cache.plans.find(key); found != cache.plans.end()) return found->second;
  lock.unlock();
  const auto [plan, bytes] = make();
  lock.lock();
  if (cache.bytes > std::max(kMostBytes, kLargestPlansKept * cache.largest))
    cache.plans.clear(), cache.bytes = cache.largest = 0;
  cache.largest = std::max<int64_t>(cache.largest, bytes);
  if (cache.plans.emplace(key, plan).second) cache.bytes += bytes;
  return plan;
}

}  // namespace jaxpool
