#include "cpu/plan/moments.h"

#include <algorithm>

namespace jaxpool::cpu {
namespace {

// Sums of n taps err by up to n roundings. If the pivot is an outlier, the moments are smaller than
// those sums by its share of the weight. This bounds n over that share: a box of 25 taps.
constexpr double kMostAmplifiedRoundings = 625;
constexpr int64_t kLeastScannedOverlap = 5;
constexpr int64_t kMostPadding = 4;  // times the cells of a row, beyond which it is not written out
// A row of more windows' extents than this has too few results at its ends to repay a copy.
constexpr int64_t kMostCopiedExtents = 64;

}  // namespace

int64_t operand_buffer(int operand) { return operand ? kResult + operand : int64_t{kOperand}; }

int64_t result_buffer(const Moments& moments, int result) {
  return result ? moments.operands() + result : int64_t{kResult};
}

int arrays_between_steps(const Moments& moments) {
  return moments.gradients ? 2 * moments.gradients + moments.inputs - 1 : moments.count();
}

bool needs_float64_sums(const Problem& problem, const Axis& axis) {
  double over_share = axis.window;
  if (axis.taper) {
    const std::vector<double>& taps = axis.taper->taps();
    over_share = axis.taper->sum(0, axis.window) / *std::max_element(taps.begin(), taps.end());
  }
  return problem.moments->always_in_float64 || axis.window * over_share > kMostAmplifiedRoundings;
}

// With few lanes, the direct kernel's vectors run along the row, and the scan's cannot.
bool is_scanned(const Plan& plan, int d) {
  const std::vector<Axis>& axes = plan.problem.axes;
  int64_t lanes = 1;
  for (size_t e = d + 1; e < axes.size(); ++e) lanes *= axes[e].size;
  return !axes[d].taper && most_taps(axes[d], true) >= kLeastScannedOverlap &&
         (lanes >= plan.width || needs_float64_sums(plan.problem, axes[d]));
}

// With few lanes, vectors run along the row, which needs all its windows to be alike.
bool wants_padded_rows(const Plan& plan, int d) {
  const std::vector<Axis>& axes = plan.problem.axes;
  const Axis& axis = axes[d];
  const int64_t padding =
      std::max<int64_t>(-axis.count_begin, 0) + std::max<int64_t>(axis.count_end - axis.size, 0);
  return d + 2 == static_cast<int>(axes.size()) && axes.back().size < plan.width &&
         axis.stride == 1 && !is_scanned(plan, d) && padding > 0 &&
         padding <= kMostPadding * axis.size;
}

// Outer axes go first. They have long lanes, and the first step has the least to read.
std::vector<Step> moment_steps(const Plan& plan) {
  const Problem& problem = plan.problem;
  std::vector<Step> steps;
  for (int d = 1; d + 1 < static_cast<int>(problem.axes.size()); ++d) {
    if (is_pooled(problem.axes[d])) steps.push_back({Role::kPool, d, d + 1});
  }
  if (steps.empty()) steps.push_back({Role::kPool, 1, 2});
  const DType sums = sum_type(problem.dtype);
  const Axis& first = problem.axes[steps[0].begin];
  if (problem.dtype != sums || (wants_padded_rows(plan, steps[0].begin) &&
                                first.size <= kMostCopiedExtents * first.extent()))
    steps.insert(steps.begin(), {Role::kPrologue});
  if (plan.result_type() != sums) steps.push_back({Role::kEpilogue});
  return steps;
}

}  // namespace jaxpool::cpu
