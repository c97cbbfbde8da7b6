#include "cpu/blocks.h"

#include <algorithm>
#include <cmath>

namespace jaxpool::cpu {
namespace {

// Roundings of float32, which the steps share. The promised 1e-5 would allow 167.
constexpr int64_t kErrorBudget = 128;

// A box of elements in a buffer.
struct View {
  Place place;
  DType dtype;
  std::vector<int64_t> extents, pitches;
  int64_t slack = 0;  // the elements after it that can be read

  int64_t readable() const {
    int64_t last = 0;
    for (size_t d = 0; d < extents.size(); ++d) last += (extents[d] - 1) * pitches[d];
    return last + 1 + slack;
  }
  bool empty() const { return std::count(extents.begin(), extents.end(), 0); }
};

std::vector<int64_t> pitches_of(const std::vector<int64_t>& extents) {
  std::vector<int64_t> pitches(extents.size(), 1);
  for (size_t d = extents.size() - 1; d > 0; --d) pitches[d - 1] = pitches[d] * extents[d];
  return pitches;
}

// Whether results are divided by their factors. Otherwise those are reciprocals.
bool divides(const Plan& plan) {
  const Problem& problem = plan.problem;
  if (problem.backward || plan.result_type != sum_type(plan.result_type)) return false;
  // The reciprocal of a power of two is exact.
  int exponent;
  return std::abs(std::frexp(uniform_divisor(problem), &exponent)) != 0.5 ||
         !std::all_of(problem.axes.begin(), problem.axes.end(), has_uniform_divisor);
}

// One step. Going forward, the last applies the factors of every axis. Going backward, each
// weights its own sources.
class Blocks {
 public:
  Blocks(const Plan& plan, const std::vector<AxisMap>& maps, const Step& step, const View& src,
         const View& dst)
      : step_(step), src_(src), dst_(dst), factors_(maps.size()) {
    const bool last = &step == &plan.steps.back(), backward = plan.problem.backward;
    block_.src_type = src.dtype, block_.dst_type = dst.dtype;
    block_.spare = kFirstScratch + plan.steps.size() - 1;
    block_.chain = kErrorBudget / std::clamp<int64_t>(plan.steps.size(), 2, kErrorBudget / 2);
    block_.scaling.divides = last && divides(plan);
    const double divisor = last ? uniform_divisor(plan.problem) : 1;
    block_.scaling.all = block_.scaling.divides ? divisor : 1 / divisor;
    block_.along = kCopy;
    block_.outer_axes = std::max(step.end - step.begin - 1, 0);
    for (int d = 0; d < static_cast<int>(maps.size()); ++d) {
      if (backward ? step.pools(d) : last) factors_[d] = maps[d].factors(block_.scaling.divides);
      if (!step.pools(d)) continue;
      Windows& windows = d + 1 == step.end ? block_.along : block_.outer[d - step.begin];
      windows = maps[d].windows(factors_[d], spans_[d - step.begin]);
      windows.src_pitch = src.pitches[d], windows.dst_pitch = dst.pitches[d];
    }
    find_planes(find_lanes());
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
      block.src = {src_.place.buffer, src * size_of(src_.dtype)};
      block.dst = {dst_.place.buffer, dst * size_of(dst_.dtype)};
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
  // their place. What is left makes a block for each of its elements.
  void find_planes(int end) {
    std::vector<int> axes;
    Loop& planes = block_.planes = {1, 0, 0};
    for (int d = end; d-- > 0;) {
      if (step_.pools(d)) continue;
      const Loop loop{dst_.extents[d], src_.pitches[d], dst_.pitches[d]};
      if (loop.count == 1 || (loop.src_pitch == planes.count * planes.src_pitch &&
                              loop.dst_pitch == planes.count * planes.dst_pitch)) {
        planes.count *= loop.count;
      } else if (planes.count == 1 || loop.count > 2 * planes.count) {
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
  std::vector<Span> spans_[kMostFusedAxes];
  std::vector<double> of_lanes_, of_planes_;
  std::vector<int> loops_;
};

}  // namespace

void plan_tile(const Plan& plan, const std::vector<AxisMap>& maps, const InstructionSet& isa,
               Program& program) {
  const Problem& problem = plan.problem;
  View src{{kOperand, 0}, problem.dtype, {}, {}}, result{{kResult, 0}, plan.result_type, {}, {}};
  for (size_t d = 0; d < maps.size(); ++d) {
    src.extents.push_back(maps[d].sources().size());
    src.pitches.push_back(problem.sources(problem.axes[d]));
    result.extents.push_back(maps[d].results().size());
    result.pitches.push_back(problem.results(problem.axes[d]));
  }
  src.pitches = pitches_of(src.pitches), result.pitches = pitches_of(result.pitches);

  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const Step& step = plan.steps[s];
    View dst = result;
    if (s + 1 < plan.steps.size()) {
      dst = {{}, sum_type(problem.dtype), src.extents, {}, plan.width};
      for (int d = step.begin; d < step.end; ++d) dst.extents[d] = result.extents[d];
      dst.pitches = pitches_of(dst.extents);
      const int64_t elements = dst.extents[0] * dst.pitches[0] + dst.slack;
      dst.place = program.reserve(kFirstScratch + s, elements * size_of(dst.dtype));
    }
    if (!dst.empty()) Blocks(plan, maps, step, src, dst).plan(isa, program);
    src = dst;
  }
}

}  // namespace jaxpool::cpu
