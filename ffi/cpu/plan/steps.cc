#include "cpu/plan/steps.h"

#include <algorithm>

#include "cpu/plan/areas.h"
#include "cpu/plan/borders.h"
#include "cpu/plan/moments.h"

namespace jaxpool::cpu {
namespace {

// A step expands if it has this many results for each source. Padding alone adds fewer.
constexpr double kLeastGrowth = 1.25;
// With this many, a copy of the sources costs next to nothing beside the results.
constexpr double kLeastCopiedGrowth = 8;

double growth(const Problem& problem, const Step& step) {
  double growth = 1;
  for (int d = step.begin; d < step.end; ++d) {
    growth *=
        static_cast<double>(problem.results(problem.axes[d])) / problem.sources(problem.axes[d]);
  }
  return growth;
}

// A step that expands runs after the steps of the inner axes, so its lanes are their results. Any
// other runs before them, so its lanes are their sources.
int64_t lanes_of(const Problem& problem, const Step& step) {
  const bool expands = growth(problem, step) > kLeastGrowth;
  int64_t lanes = 1;
  for (auto axis = problem.axes.begin() + step.end; axis != problem.axes.end(); ++axis) {
    lanes *= expands ? problem.results(*axis) : problem.sources(*axis);
  }
  return lanes;
}

AxisShape shape_of(const Problem& problem, const Axis& axis) {
  const Borders borders{axis};
  AxisShape shape;
  shape.cells = axis.size, shape.windows = axis.windows, shape.results = problem.results(axis);
  shape.window = axis.window, shape.stride = axis.stride, shape.dilation = axis.dilation;
  shape.taps = most_taps(axis, problem.backward), shape.overlap = most_taps(axis, true);
  shape.border_cells = borders.low + borders.high;
  shape.is_plain = axis.mode == Mode::kPlain, shape.is_global = is_global(axis);
  // Going backward, cells left over after the last window would need zeros.
  shape.is_tiled = is_tiled(axis) && (!problem.backward || axis.windows * axis.window == axis.size);
  return shape;
}

StepShape shape_of(const Plan& plan, const Step& step) {
  const Problem& problem = plan.problem;
  StepShape shape{};
  for (int d = step.begin; d < step.end; ++d)
    shape.axes[shape.rank++] = shape_of(problem, problem.axes[d]);
  shape.is_whole = shape.rank + 2 == static_cast<int>(problem.axes.size());
  shape.lanes = lanes_of(problem, step), shape.width = plan.width;
  shape.operand_type = problem.dtype, shape.backward = problem.backward;
  shape.rounds = problem.rounding.has_value();
  shape.lanes_share_factors = shape.is_whole && problem.axes.back().shares_weights;
  return shape;
}

// Whether one step could pool these axes at all. These are the limits of the fused gather, which
// must serve any block that the other kernels decline.
bool can_share_a_step(const Problem& problem, const Step& step) {
  if (step.end - step.begin > kMostFusedAxes) return false;
  double divisor = 1, outer_taps = 1;
  for (int d = step.begin; d < step.end; ++d) {
    const Axis& axis = problem.axes[d];
    if (!is_pooled(axis) || axis.taper || has_unlisted_overlaps(axis) || Borders{axis}.are_long())
      return false;
    divisor *= uniform_divisor(axis);
    if (d + 1 < step.end) outer_taps *= most_taps(axis, problem.backward);
  }
  const int64_t inner_taps = most_taps(problem.axes[step.end - 1], problem.backward);
  if (step.end - step.begin > 1 && (outer_taps > kLongestChain || inner_taps > kLongestChain))
    return false;
  return !divides_in_each_step(problem) || divisor <= kMostExactDivisor;
}

// The step that pools the axis before `end`, and as many axes before it as a kernel wants.
Step step_up_to(int end, const Plan& plan, const InstructionSet& isa) {
  Step step{Role::kPool, end - 1, end};
  while (step.begin > 1) {
    const Step longer{Role::kPool, step.begin - 1, end};
    if (!can_share_a_step(plan.problem, longer) || !isa.fuses(shape_of(plan, longer))) break;
    step = longer;
  }
  return step;
}

// Outer axes have long contiguous lanes, which makes them the cheap ones. So they go where the data
// is largest: first while it shrinks, and last when it expands.
std::vector<Step> pooling_steps(const Plan& plan, const InstructionSet& isa) {
  const Problem& problem = plan.problem;
  std::vector<Step> steps;
  for (int end = problem.axes.size() - 1; end > 1;) {
    const Step step = step_up_to(end, plan, isa);
    if (is_pooled(problem.axes[step.begin]))
      steps.insert(growth(problem, step) > kLeastGrowth ? steps.end() : steps.begin(), step);
    end = step.begin;
  }
  return steps;
}

// Counted padding holds the zero point, so that must be subtracted before any sum.
bool pads_with_zero_point(const Problem& problem) {
  const auto counts_padding = [](const Axis& axis) {
    return axis.count_begin < 0 || axis.count_end > axis.size;
  };
  return problem.rounding && problem.rounding->zero_point &&
         std::any_of(problem.axes.begin(), problem.axes.end(), counts_padding);
}

bool needs_prologue(const Plan& plan) {
  const Problem& problem = plan.problem;
  if (plan.steps.empty() || problem.weighted || problem.moments || pads_with_zero_point(problem))
    return true;
  // A few sources do not fill a vector, and only a buffer can be read past its end.
  const Step& first = plan.steps[0];
  return first.end - first.begin == 1 && lanes_of(problem, first) < plan.width &&
         growth(problem, first) > kLeastCopiedGrowth;
}

}  // namespace

void choose_steps(Plan& plan, const InstructionSet& isa) {
  const Problem& problem = plan.problem;
  if (problem.moments && !problem.backward) {
    plan.steps = moment_steps(plan);
    return;
  }
  const Step all{Role::kPool, 1, static_cast<int>(problem.axes.size()) - 1};
  plan.is_taken_whole = can_share_a_step(problem, all) && isa.takes_whole(shape_of(plan, all));
  plan.steps = plan.is_taken_whole ? std::vector{all} : pooling_steps(plan, isa);
  if (!plan.is_taken_whole && needs_prologue(plan))
    plan.steps.insert(plan.steps.begin(), {Role::kPrologue});
  if (problem.weighted || problem.moments) plan.steps.push_back({Role::kEpilogue});
}

}  // namespace jaxpool::cpu
