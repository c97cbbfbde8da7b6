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
  // The tiles' place along one axis. A tile's index in `kinds` is the sum of `kind` over its cuts.
  struct Cut {
    int64_t first_source, first_result, kind;
  };

  Schedule(Plan plan, const InstructionSet& isa);

  Plan plan;
  int64_t tiles = 1;
  std::vector<std::vector<Cut>> cuts;    // by axis
  std::vector<std::vector<Call>> kinds;  // tiles of one kind make the same calls
  std::vector<int64_t> scratch;          // the size of each buffer, in bytes
  std::set<std::string_view> kernels;    // the names of those that it calls
  std::pmr::monotonic_buffer_resource arguments;
  int64_t bytes = 4096;  // roughly the memory that it holds
};

// One for each of `make_plans`.
using Schedules = std::deque<Schedule>;

}  // namespace jaxpool::cpu
