#include "cpu/worker.h"

#include <algorithm>

namespace jaxpool::cpu {
namespace {

// Far enough to hide the latency of memory, and near enough to stay in the first-level cache.
constexpr int64_t kBytesAhead = 2048;
constexpr int64_t kNever = int64_t{1} << 60;

int64_t ahead_of(const Plan& plan) {
  return plan.prefetch == Plan::Prefetch::kAhead ? kBytesAhead : 0;
}

uintptr_t end_of(const View& view) {
  int64_t last = 0;
  for (const View::Side& side : view.sides) last += (side.extent - 1) * side.pitch;
  return reinterpret_cast<uintptr_t>(view.data) + (last + 1) * size_of(view.dtype);
}

}  // namespace

Worker::Worker(const Plan& plan, const void* operand, void* result)
    : plan_(plan),
      operand_(const_cast<char*>(static_cast<const char*>(operand))),
      result_(static_cast<char*>(result)),
      sources_{nullptr, plan.problem.dtype, ahead_of(plan), {}},
      results_{nullptr, plan.result_type, ahead_of(plan), {}},
      next_tile_{kNever, kNever, 0, 0, 0, 0, 0} {
  const Problem& problem = plan.problem;
  sources_.sides.resize(problem.axes.size());
  results_.sides.resize(problem.axes.size());
  int64_t source_pitch = 1, result_pitch = 1;
  for (size_t d = problem.axes.size(); d-- > 0;) {
    sources_.sides[d].pitch = source_pitch;
    results_.sides[d].pitch = result_pitch;
    source_pitch *= problem.sources(problem.axes[d]);
    result_pitch *= problem.results(problem.axes[d]);
  }
  maps_.reserve(problem.axes.size());
  const bool by_division = divides(plan);
  for (int d = 0; d < static_cast<int>(problem.axes.size()); ++d) {
    const auto is_grid = [&](const Step& step) {
      return step.end == d + 1 && step.kernel->on_grid;
    };
    maps_.emplace_back(problem, problem.axes[d], by_division,
                       std::any_of(plan.steps.begin(), plan.steps.end(), is_grid));
  }
  stages_.reserve(plan.steps.size());
  for (size_t s = 0; s < plan.steps.size(); ++s) stages_.emplace_back(plan, s, maps_, next_tile_);
}

// The next tile follows this one in both arrays. It will take about as much work as the last did.
void Worker::look_ahead() {
  const Problem& problem = plan_.problem;
  Lookahead& next = next_tile_;
  const int64_t work = (next.bursts + 1) * next.interval - next.due;
  const int64_t dst_bytes = end_of(results_) - reinterpret_cast<uintptr_t>(results_.data);
  const double ratio = static_cast<double>(problem.source_elements()) / problem.result_elements();
  next.src_bursts = ceil_div(static_cast<int64_t>(dst_bytes * ratio), kBurstBytes);
  next.all_bursts = next.src_bursts + ceil_div(dst_bytes, kBurstBytes);
  next.src = end_of(sources_);
  next.dst = end_of(results_) - next.src_bursts * kBurstBytes;
  next.due = next.interval = work ? std::max<int64_t>(work / (next.all_bursts + 1), 1) : kNever;
  next.bursts = 0;
}

void Worker::run(int64_t tile) {
  int64_t first_source = 0, first_result = 0;
  for (size_t d = maps_.size(); d-- > 0;) {
    const int64_t all = plan_.problem.results(plan_.problem.axes[d]), each = plan_.tile[d];
    int64_t begin = 0;
    if (each < all) {
      const int64_t count = ceil_div(all, each);
      begin = tile % count * each;
      tile /= count;
    }
    AxisMap& map = maps_[d];
    map.move_to({begin, std::min(begin + each, all)});
    sources_.sides[d].extent = map.sources().size();
    results_.sides[d].extent = map.results().size();
    // A tile in the padding has no sources, and perhaps no place in the operand.
    if (map.sources().size() > 0) first_source += map.sources().begin * sources_.sides[d].pitch;
    first_result += begin * results_.sides[d].pitch;
  }
  sources_.data = operand_ + first_source * size_of(sources_.dtype);
  results_.data = result_ + first_result * size_of(results_.dtype);

  if (plan_.prefetch == Plan::Prefetch::kNextTile) look_ahead();

  const View* sums = &sources_;
  for (Stage& stage : stages_) sums = &stage.run(*sums, results_);
}

}  // namespace jaxpool::cpu
