// How a problem is carried out. A plan depends on shapes alone, so the bits do not depend on
// threads.
#pragma once

#include "cpu/kernel.h"
#include "problem.h"

namespace jaxpool::cpu {

// Pools the axes [begin, end). A step with no axis only copies, or applies weights.
struct Step {
  int begin, end;

  bool pools(int axis) const { return begin <= axis && axis < end; }
};

// The result is cut into tiles. For each, the first step reads the operand and the last one writes
// the result. Between them the sums stay in buffers.
struct Plan {
  Problem problem;
  DType result_type;
  int width;           // lanes in a vector
  bool gathers_bytes;  // whether a single gather takes 8-bit cells to their rounded means
  std::vector<Step> steps;
  std::vector<int64_t> tile;  // results along each axis
};

// One plan, or two if there are too few results to share among threads. Then the first makes
// partial sums, and the second, which is small, finishes them.
std::vector<Plan> make_plans(Problem problem, const InstructionSet& isa);

}  // namespace jaxpool::cpu
