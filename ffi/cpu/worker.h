// One thread's state while it makes tiles of a plan.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/axis_map.h"
#include "cpu/plan.h"
#include "cpu/stage.h"

namespace jaxpool::cpu {

class Worker {
 public:
  Worker(const Plan& plan, const void* operand, void* result);
  Worker(const Worker&) = delete;

  // Throws std::bad_alloc if it cannot get its buffers.
  void run(int64_t tile);

 private:
  void look_ahead();

  const Plan& plan_;
  char *operand_, *result_;
  View sources_, results_;  // of the current tile
  Lookahead next_tile_;
  std::vector<AxisMap> maps_;
  std::vector<Stage> stages_;
};

}  // namespace jaxpool::cpu
