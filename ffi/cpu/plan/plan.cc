#include "cpu/plan/plan.h"

#include <algorithm>

#include "cpu/plan/areas.h"
#include "cpu/plan/steps.h"
#include "cpu/plan/tiling.h"

namespace jaxpool::cpu {
namespace {

// A few large means have too few tiles to share among threads, so they are summed in parts.
constexpr int64_t kEnoughItems = 8;           // this many keep the threads busy without parts
constexpr int64_t kBytesPerPart = 256 << 10;  // of the operand
// One thread adds up the parts at the end. These two bounds keep that short beside the first pass.
constexpr int64_t kLeastPart = 32, kMostParts = 64;

Plan make_plan(Problem problem, DType result_type, const InstructionSet& isa) {
  const int width = isa.vector_bytes / size_of(sum_type(problem.dtype));
  std::vector<Array> arrays = arrays_of(problem, result_type);
  Plan plan{std::move(problem), std::move(arrays), width, false, {}, {}};
  choose_steps(plan, isa);
  choose_tiles(plan);
  return plan;
}

// How many parts to sum axis 1 in, if it is a single window.
int64_t parts_of(const Problem& problem) {
  const Axis& axis = problem.axes[1];
  if (problem.backward || problem.rounding || problem.weighted || problem.moments ||
      !is_global(axis) || problem.axes[0].size >= kEnoughItems || !has_uniform_divisors(problem)) {
    return 1;
  }
  const int64_t sources = problem.source_elements();
  const int64_t item_bytes = sources / problem.axes[0].size * size_of(problem.dtype);
  return std::min(
      {item_bytes / kBytesPerPart, kMostParts, sources / problem.result_elements() / kLeastPart});
}

}  // namespace

std::vector<Plan> make_plans(Problem problem, const InstructionSet& isa) {
  const DType dtype = problem.result_type(), sums = sum_type(dtype);
  std::vector<Plan> plans;
  if (divides_in_each_step(problem)) {
    // Where float32 cannot sum a whole ratio's window exactly, the kernel for areas sums in
    // float64.
    for (Axis& axis : problem.axes) {
      if (axis.window <= kMostExactDivisor || !is_tiled(axis) ||
          axis.windows * axis.window < axis.size)
        continue;
      axis.window = 0, axis.stride = 1, axis.mode = Mode::kArea;
    }
    plans.push_back(make_plan(std::move(problem), dtype, isa));
    return plans;
  }

  // The kernels for moments need the lanes of an inner axis to fill their vectors.
  if (!problem.moments || problem.backward) merge_global_axes(problem);
  const int64_t wanted = parts_of(problem);
  if (wanted <= 1) {
    plans.push_back(make_plan(std::move(problem), dtype, isa));
    return plans;
  }
  const int64_t items = problem.axes[0].size, size = problem.axes[1].size;
  const int64_t length = ceil_div(size, wanted), parts = ceil_div(size, length);
  Problem finish{sums, false, {}, uniform_divisor(problem)};
  finish.axes = {unpooled_axis(items), tiled_axis(1, parts),
                 unpooled_axis(problem.result_elements() / items)};
  problem.divisor = 1;
  problem.axes[1] = tiled_axis(parts, length);
  problem.axes[1].size = problem.axes[1].data_end = size;
  for (Axis& axis : problem.axes) axis.averaged = false;
  finish.axes[1].averaged = false;
  plans.push_back(make_plan(std::move(problem), sums, isa));
  plans.push_back(make_plan(std::move(finish), dtype, isa));
  return plans;
}

}  // namespace jaxpool::cpu
