#include "cpu/schedule/blocks.h"

#include <algorithm>

#include "cpu/plan/areas.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu {
namespace {

// The steps together may chain this many roundings of float32. The promised 1e-5 would allow 167.
constexpr int64_t kErrorBudget = 128;

// Whether results are divided by their factors. Otherwise those are reciprocals. Dividing is
// slower, and gains nothing if the taps have been rounded anyway.
bool divides(const Plan& plan) {
  for (const Axis& axis : plan.problem.axes) {
    if (axis.taper && !axis.taper->is_exact()) return false;
  }
  return !plan.problem.backward && size_of(plan.result_type()) != 2 &&
         !has_exact_reciprocal(plan.problem);
}

// The blocks of one step. Going forward, the last step applies the factors of every axis. Going
// backward, each step weights its own sources.
class Blocks {
 public:
  Blocks(const Plan& plan, const std::vector<AxisMap>& maps, const Step& step, const View& src,
         const View& dst, Pass pass)
      : step_(step), src_(src), dst_(dst), factors_(maps.size()) {
    const bool last = &step == &plan.steps.back() && pass != Pass::kToPositions;
    const bool backward = plan.problem.backward;
    block_.src_type = src.dtype, block_.dst_type = dst.dtype;
    block_.spare = kFirstScratch + plan.steps.size();
    block_.chain = kErrorBudget / std::clamp<int64_t>(plan.steps.size(), 2, kErrorBudget / 2);
    const bool each_divides = divides_in_each_step(plan.problem);
    block_.scaling.divides = (last || each_divides) && divides(plan);
    double divisor = last && !each_divides ? uniform_divisor(plan.problem) : 1;
    for (int d = step.begin; each_divides && d < step.end; ++d)
      divisor *= uniform_divisor(plan.problem.axes[d]);
    block_.scaling.all = block_.scaling.divides ? divisor : 1 / divisor;
    if (const auto& rounding = plan.problem.rounding) {
      const bool subtracts =
          plan.steps[0].role == Role::kPrologue ? step.role == Role::kPrologue : last;
      block_.scaling.offset = subtracts ? rounding->zero_point : 0;
      block_.scaling.offsets_sources = plan.is_taken_whole;
      block_.scaling.zero_point = rounding->zero_point;
      block_.scaling.ties_away = rounding->ties_away;
    }
    block_.along = kCopy;
    block_.outer_axes = std::max(step.end - step.begin - 1, 0);
    for (int d = 0; d < static_cast<int>(maps.size()); ++d) {
      if (backward ? step.pools(d) : last) factors_[d] = maps[d].factors(block_.scaling.divides);
      if (!step.pools(d)) continue;
      Windows& windows = d + 1 == step.end ? block_.along : block_.outer[d - step.begin];
      Tables& tables = tables_[d - step.begin];
      windows = pass == Pass::kToCells ? maps[d].positions_to_cells(tables)
                                       : maps[d].windows(factors_[d], tables);
      windows.src_pitch = src.pitches[d], windows.dst_pitch = dst.pitches[d];
      windows.areas.axis = d;
    }
    find_planes(find_lanes(), plan.width);
    if (plan.problem.weighted && plan.is_taken_whole)
      block_.source_factors = {kOperandFactors, plan.arrays[kOperandFactors].pitches[0]};
  }

  void plan(const InstructionSet& isa, Program& program) const {
    int64_t count = 1;
    for (int d : loops_) count *= dst_.extents[d];
    for (int64_t i = 0; i < count; ++i) {
      Block block = block_;
      int64_t src = 0, dst = 0, rest = i;
      for (int d : loops_) {
        const int64_t at = rest % dst_.extents[d];
        rest /= dst_.extents[d];
        src += at * src_.pitches[d], dst += at * dst_.pitches[d];
        if (!factors_[d].empty()) block.scaling.all *= factors_[d][at];
      }
      block.src = {src_.place.buffer, src_.place.bytes + src * size_of(src_.dtype)};
      block.dst = {dst_.place.buffer, dst_.place.bytes + dst * size_of(dst_.dtype)};
      block.readable = src_.empty() ? 0 : src_.readable() - src;
      isa.plan(block, program);
    }
  }

 private:
  // The products of the factors of `axes`, innermost first, or null if none has any.
  const double* multiply_out(const std::vector<int>& axes, std::vector<double>& products) const {
    if (std::all_of(axes.begin(), axes.end(), [&](int d) { return factors_[d].empty(); }))
      return nullptr;
    products = {1};
    for (int d : axes) {
      const int64_t size = products.size();
      products.resize(size * dst_.extents[d]);
      for (int64_t i = products.size(); i-- > 0;)
        products[i] = products[i % size] * (factors_[d].empty() ? 1 : factors_[d][i / size]);
    }
    return products.data();
  }

  // Returns the first axis that the lanes take in.
  int find_lanes() {
    std::vector<int> axes;
    int d = dst_.extents.size();
    for (block_.lanes = 1; d > step_.end; block_.lanes *= dst_.extents[--d]) {
      const bool even = src_.pitches[d - 1] == block_.lanes && dst_.pitches[d - 1] == block_.lanes;
      if (!even && dst_.extents[d - 1] > 1) break;
      axes.push_back(d - 1);
    }
    block_.scaling.lanes = multiply_out(axes, of_lanes_);
    return d;
  }

  // The planes take in as many of the other axes as lie evenly in memory. A much longer axis takes
  // their place, unless it takes neighbouring planes to fill a vector. What is left makes a block
  // for each of its elements.
  void find_planes(int end, int64_t width) {
    const int64_t row = block_.along.results * block_.lanes;
    std::vector<int> axes;
    Loop& planes = block_.planes = {1, 0, 0};
    for (int d = end; d-- > 0;) {
      if (step_.pools(d)) continue;
      const Loop loop{dst_.extents[d], src_.pitches[d], dst_.pitches[d]};
      const bool share_vectors =
          row < width && planes.dst_pitch == row && planes.count * row >= width;
      if (loop.count == 1 || (loop.src_pitch == planes.count * planes.src_pitch &&
                              loop.dst_pitch == planes.count * planes.dst_pitch)) {
        planes.count *= loop.count;
      } else if (planes.count == 1 || (loop.count > 2 * planes.count && !share_vectors)) {
        loops_.insert(loops_.end(), axes.begin(), axes.end());
        axes.clear();
        planes = loop;
      } else {
        loops_.push_back(d);
        continue;
      }
      axes.push_back(d);
    }
    block_.scaling.planes = multiply_out(axes, of_planes_);
  }

  const Step& step_;
  const View &src_, &dst_;
  Block block_{};
  std::vector<std::vector<double>> factors_;  // by axis
  Tables tables_[kMostFusedAxes];
  std::vector<double> of_lanes_, of_planes_;
  std::vector<int> loops_;
};

}  // namespace

void plan_step(const Plan& plan, const std::vector<AxisMap>& maps, const Step& step,
               const View& src, const View& dst, const InstructionSet& isa, Program& program,
               Pass pass) {
  Blocks(plan, maps, step, src, dst, pass).plan(isa, program);
}

}  // namespace jaxpool::cpu
