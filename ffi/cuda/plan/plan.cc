#include "cuda/plan/plan.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "cuda/plan/arguments.h"
#include "cuda/plan/axes.h"

namespace jaxpool::cuda {
namespace {

constexpr int64_t kLongestChain = 128;  // float32 additions that stay within the promised error
constexpr double kMostCost = 100;  // instructions for each element read or written, if efficient
constexpr int kSectorBytes = 32;   // the least that memory delivers
constexpr int kLeastBlockBytes = 2048;  // that are worth a block
constexpr double kFewElements = 4096;   // for which only the launch counts
constexpr int kLineBytes = 128;
constexpr int64_t kMostStripRows = 8;     // and twice as many where rows share work
constexpr double kMostStripLoads = 5;     // for each element read or written
constexpr double kMostLongOverlap = 1.5;  // loads for each source, since strips share no sums
// A tile moves float32 nearly as fast as a copy, so there the last few blocks must not linger.
constexpr int kLeastFloatRounds = 4;

// The most additions that one sum goes through.
int64_t chain_of(const Problem& problem) {
  int64_t chain = 0;
  for (int d = kDepth; d <= kColumn; ++d) {
    const int64_t taps = most_taps(problem.axes[d], problem.backward);
    chain += kind_of(problem, d, sizeof(float)) == kLoop ? taps / 4 + 5 : taps;
  }
  return chain;
}

// The next larger extent along axis d that cuts it evenly, in whole sectors if it can.
int64_t larger(const Problem& problem, int d, int64_t now) {
  const int64_t all = problem.results(problem.axes[d]),
                sector = kSectorBytes / size_of(problem.dtype);
  const int64_t unit = d == kChannel ? sector
                       : d == kColumn && now >= sector
                           ? ceil_div(sector, problem.axes[kChannel].size)
                           : 1;
  const int64_t wanted = now + 1 + now / 5, tiles = std::max<int64_t>(all / wanted, 1);
  return std::min(ceil_div(ceil_div(all, tiles), unit) * unit, all);
}

struct Search {
  Device device;
  std::optional<Layout> best = {};
  double least_cost = INFINITY;  // of any, even one whose few tiles leave the GPU idle

  double time(const Layout& layout) const {
    return layout.cost() * std::max(device.busy_blocks / layout.tiles(), 1.0);
  }

  // Tries the extents of axis d and of those before it, which are 1 in `layout`.
  void run(const Layout& layout, int d) {
    const Problem& problem = layout.problem();
    for (int64_t extent = 0; extent < problem.results(problem.axes[d]);) {
      const Layout next = layout.with(d, extent = larger(problem, d, extent));
      if (next.bytes() > device.shared_bytes) return;
      if (d > 0) {
        run(next, d - 1);
      } else if (next.tiles() < kNarrowLimit) {
        least_cost = std::min(least_cost, next.cost());
        if (!best || time(next) < time(*best)) best = next;
      }
    }
  }
};

// Whether threads can each sum a whole long window. That takes enough of them to hide the latency,
// whole lines of channels, and no more than one chain of additions.
bool suits_long_strips(const Problem& problem, Device device) {
  const int64_t rows = most_taps(problem.axes[kRow], false),
                columns = most_taps(problem.axes[kColumn], false);
  const double results = problem.result_elements(), size = size_of(problem.dtype);
  const double blocks = results * size / (kThreads * kPacketBytes);
  return !problem.backward && !is_pooled(problem.axes[kDepth]) && columns > kMostUnrolledTaps &&
         rows * ceil_div<int64_t>(columns, kLoadedTaps) + kLoadedTaps <= kLongestChain &&
         results * rows * columns <= kMostLongOverlap * problem.source_elements() &&
         problem.axes[kChannel].size * size >= kLineBytes &&
         blocks >= device.busy_blocks * (size > 2 ? kLeastFloatRounds : 1);
}

bool plan_strips(Problem problem, Device device, Plan& plan) {
  const bool is_long = suits_long_strips(problem, device);
  // Strips run down a lone pooled axis, if the channels alone keep a warp's accesses together.
  if (!is_long && problem.axes[kRow].size * problem.axes[kRow].windows == 1 &&
      problem.axes[kChannel].size * size_of(problem.dtype) >= kLineBytes)
    std::swap(problem.axes[kRow], problem.axes[kColumn]);
  const int64_t packet = kPacketBytes / size_of(problem.dtype),
                channels = problem.axes[kChannel].size;
  const auto taps = [&](int d) { return most_taps(problem.axes[d], problem.backward); };
  const Axis& row = problem.axes[kRow];
  Strips& s = plan.strips;
  s.column_taps = taps(kColumn), s.is_deep = is_pooled(problem.axes[kDepth]);
  const bool is_uniform = has_uniform_divisors(problem);
  s.weighs = problem.backward && !is_uniform;
  // A packet of half precision leaves no registers to both roll and weigh.
  s.rolls = !(s.weighs && packet > 4) && row.window == kRolledTaps && row.stride == 1 &&
            s.column_taps == kRolledTaps;
  const double results = problem.result_elements();
  const double loads = results * taps(kDepth) * (s.rolls ? 1 : taps(kRow)) * taps(kColumn);
  bool suits = problem.dtype != DType::kF64 && channels % packet == 0 &&
               results / packet < kNarrowLimit &&
               (results + problem.source_elements()) / problem.axes[kOuter].size < kNarrowLimit &&
               loads <= kMostStripLoads * (results + problem.source_elements());
  for (int d = kDepth; d <= kColumn; ++d)
    suits &=
        has_spans(problem.axes[d], problem.backward) && (is_long || taps(d) <= kMostUnrolledTaps);
  if (!suits) return false;

  s.rows = problem.results(row);
  const int64_t longest =
      std::clamp<int64_t>(results / packet / (2 * device.busy_blocks * kThreads), 1,
                          is_long ? 1 : kMostStripRows << (s.rolls || problem.backward));
  s.strip_rows = ceil_div(s.rows, ceil_div<int64_t>(s.rows, longest)), s.items = 1;
  for (int64_t d = kChannel, src = 1, dst = 1; d >= 0; --d) {
    const Axis& axis = problem.axes[d];
    const int64_t items = ceil_div(problem.results(axis), d == kChannel ? packet
                                                          : d == kRow   ? s.strip_rows
                                                                        : 1);
    s.axes[d] = {FastDivisor(items), taps_of(axis, problem.backward), divisors_of(axis),
                 int32_t(src), int32_t(dst)};
    s.items *= items, src *= problem.sources(axis), dst *= problem.results(axis);
  }
  const double divisor = uniform_divisor(problem);
  s.scale = {float(divisor), float(1 / divisor)};
  s.divides = !problem.backward && !has_exact_reciprocal(problem) && !(is_uniform && packet > 4);
  plan.kernel = Kernel::kStrips, plan.grid = ceil_div(s.items, kThreads), plan.is_efficient = true;
  return true;
}

void plan_any_rank(const Problem& problem, Plan& plan) {
  if (problem.axes.size() > kMostAxes)
    throw std::invalid_argument("too many axes for the CUDA kernels");
  AnyRank& shape = plan.any_rank;
  std::copy(problem.axes.begin(), problem.axes.end(), shape.axes);
  shape.rank = problem.axes.size(), shape.backward = problem.backward;
  shape.divisor = problem.divisor, shape.results = problem.result_elements();
  const auto taps = [&](int d) { return most_taps(shape.axes[d], problem.backward); };
  for (int d = 0; d < shape.rank; ++d)
    shape.shared_axis = taps(d) >= taps(shape.shared_axis) ? d : shape.shared_axis;
  for (shape.group = 1; shape.group < kThreads && shape.group * 8 <= taps(shape.shared_axis);)
    shape.group *= 2;
  plan.kernel = Kernel::kAnyRank;
  plan.grid = std::min(ceil_div(shape.results, kThreads / shape.group), kNarrowLimit);
  plan.shared_bytes = kThreads * sizeof(double);
}

}  // namespace

Plan make_plan(Problem problem, bool aligned, Device device) {
  std::vector<Axis>& axes = problem.axes;
  const auto is_plain = [](const Axis& axis) { return axis.mode == Mode::kPlain; };
  if (is_byte(problem.dtype) || !std::all_of(axes.begin(), axes.end(), is_plain))
    throw std::invalid_argument("the CUDA kernels take neither modes nor 8-bit buffers");
  merge_global_axes(problem);
  while (axes.size() < kRank) axes.insert(axes.begin() + 1, unpooled_axis(1));

  device.busy_blocks =
      std::clamp<int64_t>(problem.bytes() / kLeastBlockBytes, 1, device.busy_blocks);
  Plan plan{};
  plan.dtype = problem.dtype;
  if (axes.size() == kRank && std::all_of(axes.begin(), axes.end(), is_narrow)) {
    if (aligned && plan_strips(problem, device, plan)) return plan;
    const bool doubles = problem.dtype == DType::kF64 || chain_of(problem) > kLongestChain;
    Search search{device};
    search.run(Layout(problem, aligned, doubles ? 8 : 4), kChannel);
    if (const auto& layout = search.best) {
      plan.kernel = doubles ? Kernel::kTileOfDoubles : Kernel::kTileOfFloats;
      plan.tile = arguments_of(*layout);
      plan.grid = layout->tiles(), plan.shared_bytes = layout->bytes();
      const double elements = problem.source_elements() + problem.result_elements();
      plan.is_efficient = search.least_cost <= kMostCost * std::max(elements, kFewElements);
      return plan;
    }
  }
  plan_any_rank(problem, plan);
  return plan;
}

}  // namespace jaxpool::cuda
