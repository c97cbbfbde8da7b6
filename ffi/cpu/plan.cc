#include "cpu/plan.h"

#include <algorithm>
#include <utility>

#include "cpu/tiling.h"

namespace jaxpool::cpu {
namespace {

// Pooling several axes in one step saves a trip through a buffer, but adds up the product of their
// taps. That pays up to these products, for windows that overlap and for those that do not.
constexpr int64_t kMostOverlappingTaps = 9;
constexpr int64_t kMostDisjointTaps = 16;
constexpr int64_t kMostTiledTaps = 64;     // for a grid, whose vectors each hold many taps
constexpr int64_t kLeastFusedRow = 16;     // vectors, which repay the listing of its rows
constexpr double kLeastGrowth = 1.25;      // of a step that expands; padding alone adds less
constexpr int64_t kCachedBytes = 1 << 20;  // smaller arrays gain nothing from prefetching
constexpr int64_t kLargestFetchedTile = 192 << 10;  // two must fit the second-level cache
constexpr int64_t kPacedBytes = 8 << 20;            // smaller ones gain nothing from a lookahead
constexpr int64_t kBytesPerPart = 256 << 10;        // of an operand that is summed in parts
constexpr int64_t kLeastPart = 32;  // cells, or finishing would take as long as the parts
constexpr int64_t kMostParts = 64;
constexpr int64_t kEnoughItems = 8;  // to keep threads busy without parts

Shape shape_of(const Problem& problem, int d, int width) {
  const Axis& axis = problem.axes[d];
  Shape shape{};
  shape.width = width;
  shape.backward = problem.backward;
  shape.rows = shape.lanes = 1;
  for (int e = 0; e < static_cast<int>(problem.axes.size()); ++e) {
    const Axis& other = problem.axes[e];
    if (e < d) shape.rows *= std::min(other.size, other.windows);
    if (e > d) shape.lanes *= other.size;
  }
  shape.sources = problem.sources(axis);
  shape.results = problem.results(axis);
  shape.taps = most_taps(axis, problem.backward);
  shape.overlap = axis.adaptive() ? 1 : most_taps(axis, true);
  shape.innermost = d + 2 == static_cast<int>(problem.axes.size());
  shape.tiled = axis.window == axis.stride && axis.dilation == 1 && axis.pad_low == 0 &&
                axis.windows * axis.window <= axis.data_end &&
                (!problem.backward || axis.windows * axis.window == axis.size);
  shape.window = axis.window;
  shape.stride = axis.stride;
  shape.dilation = axis.dilation;
  // A grid's padding is written out, so it must not dwarf the data. And it cannot crop results.
  shape.gridded = shape.innermost && !axis.adaptive() && axis.windows > 1 &&
                  (!problem.backward || axis.data_end == axis.size) &&
                  (axis.windows - 1) * axis.stride + axis.extent() <= 4 * axis.size;
  return shape;
}

const Kernel* kernel_for(const Shape& shape, const InstructionSet& isa) {
  const auto suits = [&](const Kernel& kernel) { return kernel.suits(shape); };
  return std::find_if(isa.kernels, isa.kernels + isa.kernel_count, suits);
}

// Whether `step` should also pool the axis before its own.
bool should_extend(const Plan& plan, const Step& step, const InstructionSet& isa) {
  const Problem& problem = plan.problem;
  const int outer = step.begin - 1, own = step.end - 1;
  if (!is_pooled(problem.axes[outer])) return false;
  if (step.kernel->traits & Kernel::kCopiesRows) {
    return outer + 1 == own && problem.backward && most_taps(problem.axes[outer], true) == 1;
  }
  if (!(step.kernel->traits & Kernel::kPoolsRows)) return false;
  int64_t taps = 1;
  bool overlaps = false;
  for (int d = outer; d <= own; ++d) {
    const Shape shape = shape_of(problem, d, plan.width);
    taps *= std::min(shape.taps, kMostTiledTaps + 1);
    overlaps |= shape.overlap > 2;
  }
  const Shape shape = shape_of(problem, own, plan.width),
              before = shape_of(problem, outer, plan.width);
  if (step.kernel->on_grid) return before.tiled && taps <= kMostTiledTaps;
  if (taps > (overlaps ? kMostOverlappingTaps : kMostDisjointTaps)) return false;
  return kernel_for(before, isa) == step.kernel && shape.lanes >= 2 * plan.width &&
         std::max(shape.sources, shape.results) * shape.lanes >= kLeastFusedRow * plan.width;
}

bool expands(const Problem& problem, const Step& step) {
  double growth = 1;
  for (int d = step.begin; d < step.end; ++d) {
    growth *=
        static_cast<double>(problem.results(problem.axes[d])) / problem.sources(problem.axes[d]);
  }
  return growth > kLeastGrowth;
}

// Outer axes have long contiguous lanes, which makes them the cheap ones. So they go where the data
// is largest: first while it shrinks, and last when it expands.
std::vector<Step> steps_of(const Plan& plan, const InstructionSet& isa) {
  const Problem& problem = plan.problem;
  std::vector<Step> steps;
  steps.reserve(problem.axes.size());
  for (int d = static_cast<int>(problem.axes.size()) - 2; d > 0; --d) {
    if (!is_pooled(problem.axes[d])) continue;
    Step step{kernel_for(shape_of(problem, d, plan.width), isa), d, d + 1};
    while (should_extend(plan, step, isa)) d = --step.begin;
    const bool keeps_end = !steps.empty() && steps.back().kernel->traits & Kernel::kGoesLast;
    steps.insert(expands(problem, step) ? steps.end() - keeps_end : steps.begin(), step);
  }
  if (steps.empty() || steps[0].kernel->on_grid || steps[0].kernel->traits & Kernel::kReadsBuffer) {
    steps.insert(steps.begin(), {&isa.kernels[isa.kernel_count - 1], 0, 0});
  }
  return steps;
}

Plan::Prefetch prefetch_for(const Plan& plan) {
  const Problem& problem = plan.problem;
  if (problem.bytes() < kCachedBytes) return Plan::Prefetch::kNothing;
  // The next tile is easy to find if each is one stretch of the result.
  size_t d = 0;
  while (d + 1 < plan.tile.size() && plan.tile[d] == 1) ++d;
  bool contiguous = true;
  while (++d < plan.tile.size()) contiguous &= plan.tile[d] == problem.results(problem.axes[d]);

  const Step& last = plan.steps.back();
  const bool is_direct = plan.steps.size() == 1
                             ? problem.axes.back().size >= 4 * plan.width ||
                                   !(last.kernel->traits & Kernel::kTakesRuns)
                             : plan.steps.size() == 2 && plan.steps[0].copies() &&
                                   last.kernel->traits & Kernel::kReadsHalves;
  const bool fits = problem.bytes() / plan.tiles <= kLargestFetchedTile;
  if (is_direct || !contiguous || !fits) return Plan::Prefetch::kAhead;
  return problem.bytes() < kPacedBytes ? Plan::Prefetch::kNothing : Plan::Prefetch::kNextTile;
}

Plan make_plan(Problem problem, DType result_type, const InstructionSet& isa) {
  const int width = isa.vector_bytes / size_of(sum_type(problem.dtype));
  Plan plan{std::move(problem), result_type, width, {}, {}, 0, {}};
  plan.steps = steps_of(plan, isa);
  choose_tiles(plan);
  plan.prefetch = prefetch_for(plan);
  return plan;
}

// How many parts to sum axis 1 in, if it is a single window.
int64_t parts_of(const Problem& problem) {
  const Axis& axis = problem.axes[1];
  if (problem.backward || !is_global(axis) || problem.axes[0].size >= kEnoughItems ||
      !std::all_of(problem.axes.begin(), problem.axes.end(), has_uniform_divisor)) {
    return 1;
  }
  const int64_t item_bytes = problem.bytes() / problem.axes[0].size;
  return std::min({item_bytes / kBytesPerPart, kMostParts, axis.size / kLeastPart});
}

}  // namespace

std::vector<Plan> make_plans(Problem problem, const InstructionSet& isa) {
  const DType dtype = problem.dtype, sums = sum_type(dtype);
  // A few channels fill vectors only together with the rest of their row.
  const int64_t channels = problem.axes.back().size;
  if (channels == 1 || channels * size_of(sums) >= 4 * isa.vector_bytes) merge_global_axes(problem);

  std::vector<Plan> plans;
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
