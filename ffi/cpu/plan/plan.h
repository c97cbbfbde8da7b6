// How a problem is carried out. A plan depends on shapes alone, so the bits of a result do not
// depend on the threads.
#pragma once

#include "cpu/kernel.h"
#include "cpu/plan/arrays.h"
#include "problem.h"

namespace jaxpool::cpu {

enum class Role {
  kPrologue,  // copies the operand's elements, applying their factors or zero point, if any
  kPool,      // pools one to kMostFusedAxes neighbouring axes
  kEpilogue,  // copies the sums into the result, applying its factors
};

struct Step {
  Role role;
  int begin = 0, end = 0;  // the axes that it pools

  bool pools(int axis) const { return begin <= axis && axis < end; }
};

// The result is cut into tiles. For each tile, the first step reads the operand and the last one
// writes the result. Between them, the sums stay in buffers.
struct Plan {
  Problem problem;
  std::vector<Array> arrays;  // by the numbers of their buffers
  int width;                  // the lanes in a vector
  bool is_taken_whole;        // whether one kernel pools all the axes, and does the prologue's work
  std::vector<Step> steps;
  std::vector<int64_t> tile;  // a tile's results along each axis

  DType result_type() const { return arrays[kResult].dtype; }
};

// One plan, or two if there are too few results to share among threads. Then the first makes
// partial sums, and the second, which is small, finishes them.
std::vector<Plan> make_plans(Problem problem, const InstructionSet& isa);

}  // namespace jaxpool::cpu
