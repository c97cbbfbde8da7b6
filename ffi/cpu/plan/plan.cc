#include "cpu/plan/plan.h"

#include <algorithm>

#include "cpu/plan/areas.h"
#include "cpu/plan/borders.h"
#include "cpu/plan/tiling.h"

namespace jaxpool::cpu {
namespace {

// Pooling several axes in one step saves a trip through a buffer, but adds up the product of their
// taps. That pays up to these products, for windows that overlap and for those that do not.
constexpr int64_t kMostOverlappingTaps = 9, kMostDisjointTaps = 16;
constexpr int64_t kMostFusedBorders = 2;  // each can add a tap, going backward
constexpr int64_t kMostFusedIntegerTaps = 3 * kMostOverlappingTaps;  // as they are cheap
constexpr int64_t kMostIntegerWindow = 8;                            // longer ones share their sums
constexpr int64_t kVectorsPerPad = 4;     // of a row of bytes, that repay a padded result in floats
constexpr double kLeastCopiedGrowth = 8;  // from which a copy of the sources costs next to nothing
constexpr double kLeastGrowth = 1.25;     // of a step that expands; padding adds less
constexpr int64_t kBytesPerPart = 256 << 10;  // of an operand that is summed in parts
constexpr int64_t kLeastPart = 32;   // sources for each sum, or finishing would take as long
constexpr int64_t kMostParts = 64;   // since one thread adds them up
constexpr int64_t kEnoughItems = 8;  // to keep threads busy without parts

double growth(const Problem& problem, const Step& step) {
  double growth = 1;
  for (int d = step.begin; d < step.end; ++d) {
    growth *=
        static_cast<double>(problem.results(problem.axes[d])) / problem.sources(problem.axes[d]);
  }
  return growth;
}

// A step that expands runs after those of the inner axes, and any other before them.
int64_t lanes_of(const Problem& problem, const Step& step) {
  const bool expands = growth(problem, step) > kLeastGrowth;
  int64_t lanes = 1;
  for (auto axis = problem.axes.begin() + step.end; axis != problem.axes.end(); ++axis) {
    lanes *= expands ? problem.results(*axis) : problem.sources(*axis);
  }
  return lanes;
}

bool suits_halving(const Plan& plan, const Step& step, int64_t lanes) {
  const Problem& problem = plan.problem;
  const auto tiles = [&](const Axis& axis) {
    return axis.mode == Mode::kPlain && axis.window == axis.stride && axis.dilation == 1 &&
           axis.pad_low == 0 && axis.window <= kMostHalvedWindow &&
           axis.windows * axis.window <= axis.data_end &&
           (!problem.backward || axis.windows * axis.window == axis.size);
  };
  const Axis& own = problem.axes[step.end - 1];
  int64_t rows = 1;
  for (int d = step.begin; d < step.end; ++d) {
    if (!tiles(problem.axes[d])) return false;
    if (d + 1 < step.end) rows *= problem.axes[d].window;
  }
  const bool in_floats =
      lanes == 1 && kMostHalvedWindow % own.window == 0 && own.windows >= plan.width;
  const bool in_integers = is_byte(problem.dtype) && own.window == 2 && lanes <= kMostHalvedBytes &&
                           2 * lanes * own.windows >= kLeastHalvedRow &&
                           (!problem.rounding || kMostDisjointTaps % rows == 0);
  return rows <= kMostDisjointTaps && (in_floats || in_integers);
}

// Going forward, windows of two by two. Going backward, rows that are copies of each other. With a
// third axis, the outer two gain more from sharing a step.
bool suits_lines(const Plan& plan, const Step& step, int64_t lanes) {
  const Problem& problem = plan.problem;
  const auto is_short = [&](const Axis& axis) {
    return axis.mode == Mode::kPlain && !axis.adaptive() && axis.window <= kMostCopies &&
           most_taps(axis, problem.backward) <= (problem.backward ? 1 : kMostPermutedRows);
  };
  const Axis &outer = problem.axes[step.begin], &own = problem.axes[step.end - 1];
  // Rows of zeros between the copies would each take a call.
  if (problem.backward && (outer.stride != outer.window || outer.dilation > 1)) return false;
  return problem.axes.size() == 4 && is_short(outer) && is_short(own) &&
         problem.results(own) * lanes >= plan.width;
}

// Whether `step` should also pool the axis before its own.
bool should_extend(const Plan& plan, const Step& step) {
  const Problem& problem = plan.problem;
  if (!is_pooled(problem.axes[step.begin - 1]) || step.end - step.begin == kMostFusedAxes)
    return false;
  double divisor = 1;
  for (int d = step.begin - 1; d < step.end; ++d) {
    if (has_unlisted_overlaps(problem.axes[d])) return false;
    divisor *= uniform_divisor(problem.axes[d]);
  }
  if (divides_in_each_step(problem) && divisor > kMostExactDivisor) return false;
  const int64_t lanes = lanes_of(problem, {step.begin - 1, step.end});
  if (lanes < plan.width) {
    const Step longer{step.begin - 1, step.end};
    return suits_halving(plan, longer, lanes) || suits_lines(plan, longer, lanes);
  }
  double taps = 1;
  bool overlaps = false, shares = false;
  for (int d = step.begin - 1; d < step.end; ++d) {
    const Axis& axis = problem.axes[d];
    const Borders borders{axis};
    if (borders.are_long() || borders.low + borders.high > kMostFusedBorders) return false;
    taps *= most_taps(axis, problem.backward);
    overlaps |= !axis.adaptive() && most_taps(axis, true) > 2;
    shares |= most_taps(axis, true) > 1;
  }
  // Fusing pays up to a whole chain if no source is read twice, and strips are two vectors.
  if (!shares && lanes >= 2 * plan.width) return taps <= kLongestChain;
  return taps <= (overlaps ? kMostOverlappingTaps : kMostDisjointTaps);
}

// Counted padding holds the zero point, so that must be subtracted before any sum.
bool pads_with_zero_point(const Problem& problem) {
  const auto counts_padding = [](const Axis& axis) {
    return axis.count_begin < 0 || axis.count_end > axis.size;
  };
  return problem.rounding && problem.rounding->zero_point &&
         std::any_of(problem.axes.begin(), problem.axes.end(), counts_padding);
}

// Sums in integers are so cheap that three times the taps still beat a buffer of floats. They need
// a vector of bytes, which at stride 1 a whole row can supply.
bool suits_integers(const Plan& plan) {
  const std::vector<Axis>& axes = plan.problem.axes;
  const int64_t pooled = axes.size() - 2, channels = axes.back().size, bytes = 4 * plan.width;
  if (!plan.problem.rounding || pooled < 1 || pooled > kMostFusedAxes) return false;
  int64_t taps = 1;
  double overlap = 1;
  for (auto axis = axes.begin() + 1; axis != axes.end() - 1; ++axis) {
    if (!is_pooled(*axis) || axis->mode != Mode::kPlain || axis->adaptive() ||
        axis->window > kMostIntegerWindow)
      return false;
    taps *= axis->window, overlap *= static_cast<double>(axis->window) / axis->stride;
  }
  const Axis& row = axes.end()[-2];
  const int64_t padding = std::max<int64_t>(row.windows + row.extent() - 1 - row.size, 2);
  return taps <= kMostFusedIntegerTaps && overlap <= kMostOverlappingTaps &&
         (channels >= bytes ||
          (row.stride == 1 && row.size * channels >= kVectorsPerPad * padding * bytes));
}

// Whether one window holds all the cells, and a vector or more of lanes shares each weight, as in
// a mean over tokens. The scan applies those as it reads, which spares a copy.
bool weighs_as_it_sums(const Plan& plan) {
  const std::vector<Axis>& axes = plan.problem.axes;
  return !plan.problem.backward && axes.size() == 3 && is_global(axes[1]) &&
         axes[2].shares_weights && axes[2].size >= plan.width;
}

// Outer axes have long contiguous lanes, which makes them the cheap ones. So they go where the data
// is largest: first while it shrinks, and last when it expands.
std::vector<Step> steps_of(const Plan& plan) {
  const Problem& problem = plan.problem;
  std::vector<Step> steps;
  for (int d = static_cast<int>(problem.axes.size()) - 2; d > 0; --d) {
    if (!is_pooled(problem.axes[d])) continue;
    Step step{d, d + 1};
    while (should_extend(plan, step)) d = --step.begin;
    steps.insert(growth(problem, step) > kLeastGrowth ? steps.end() : steps.begin(), step);
  }
  // A few sources do not fill a vector, and only a buffer can be read past its end.
  if (steps.empty() || (problem.weighted && !weighs_as_it_sums(plan)) ||
      pads_with_zero_point(problem) ||
      (steps[0].end - steps[0].begin == 1 && lanes_of(problem, steps[0]) < plan.width &&
       growth(problem, steps[0]) > kLeastCopiedGrowth)) {
    steps.insert(steps.begin(), {0, 0});
  }
  if (problem.weighted) steps.push_back({0, 0});
  return steps;
}

bool is_tiled(const Axis& axis) {
  return axis.mode == Mode::kPlain && axis.window == axis.stride && axis.dilation == 1 &&
         axis.pad_low == 0 && axis.windows * axis.window == axis.data_end &&
         axis.data_end == axis.size;
}

Plan make_plan(Problem problem, DType result_type, const InstructionSet& isa) {
  const int width = isa.vector_bytes / size_of(sum_type(problem.dtype));
  Plan plan{std::move(problem), result_type, width, false, {}, {}};
  plan.gathers_bytes = suits_integers(plan);
  const Step all{1, static_cast<int>(plan.problem.axes.size()) - 1};
  plan.steps = plan.gathers_bytes ? std::vector{all} : steps_of(plan);
  choose_tiles(plan);
  return plan;
}

// How many parts to sum axis 1 in, if it is a single window.
int64_t parts_of(const Problem& problem) {
  const Axis& axis = problem.axes[1];
  if (problem.backward || problem.rounding || problem.weighted || !is_global(axis) ||
      problem.axes[0].size >= kEnoughItems || !has_uniform_divisors(problem)) {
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
    for (Axis& axis : problem.axes) {  // whole ratios, if float32 cannot sum their windows exactly
      if (axis.window <= kMostExactDivisor || !is_tiled(axis)) continue;
      axis.window = 0, axis.stride = 1, axis.mode = Mode::kArea;
    }
    plans.push_back(make_plan(std::move(problem), dtype, isa));
    return plans;
  }

  merge_global_axes(problem);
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
