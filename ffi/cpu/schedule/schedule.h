// A plan, worked out to the last kernel call for each kind of tile. It never changes once made.
#pragma once

#include <deque>
#include <memory_resource>
#include <set>
#include <string_view>

#include "cpu/plan/plan.h"

namespace jaxpool::cpu {

struct Schedule {
  struct Call {
    Run run;
    const void* arguments;
  };
  // A tile's offsets, in bytes, and its index in `kinds`, are the sums of those of its cuts.
  struct Cut {
    int64_t src, dst, kind, before, after;
  };

  Schedule(Plan plan, const InstructionSet& isa);

  Plan plan;
  int64_t tiles = 1;
  std::vector<std::vector<Cut>> cuts;  // by axis
  std::vector<std::vector<Call>> kinds;
  std::vector<int64_t> scratch;        // the bytes of each buffer
  std::set<std::string_view> kernels;  // those that it calls
  std::pmr::monotonic_buffer_resource arguments;
  int64_t bytes = 4096;  // that it holds, roughly
};

// One for each of `make_plans`.
using Schedules = std::deque<Schedule>;

}  // namespace jaxpool::cpu
