#include "cuda/plan/plan.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "cuda/plan/arguments.h"
#include "cuda/plan/axes.h"

namespace jaxpool::cuda {
namespace {

// The most float32 additions in sequence that stay within the promised error.
constexpr int64_t kLongestChain = 128;
// A plan is efficient up to this many instructions for each element read or written.
constexpr double kMostCost = 100;
constexpr int kSectorBytes = 32;        // the smallest transfer from global memory
constexpr int kLeastBlockBytes = 2048;  // less traffic than this is not worth another block
// Smaller calls count as this many elements, since the launch dominates their time.
constexpr double kFewElements = 4096;
constexpr int kCacheLineBytes = 128;
constexpr int64_t kMostStripRows = 8;  // doubled where neighbouring rows share work
// Strips may make this many loads for each element read or written.
constexpr double kMostStripLoads = 5;
// Strips of long windows share no sums, so they may load each source only this often on average.
constexpr double kMostLongOverlap = 1.5;
// The tile kernel moves float32 nearly as fast as a copy. So there, strips of long windows must
// fill the GPU this many times over, or their last few blocks would take too much of the time.
constexpr int kLeastFloatWaves = 4;

// The most additions that one sum goes through.
int64_t longest_chain_of(const Problem& problem) {
  int64_t chain = 0;
  for (int d = kDepth; d <= kColumn; ++d) {
    const int64_t taps = most_taps(problem.axes[d], problem.backward);
    chain += pass_kind_of(problem, d, sizeof(float)) == kLoop ? taps / 4 + 5 : taps;
  }
  return chain;
}

// The tile extent to try after `now`. It cuts axis d evenly, and into whole sectors if it can.
int64_t next_extent(const Problem& problem, int d, int64_t now) {
  const int64_t all = problem.results(problem.axes[d]),
                sector = kSectorBytes / size_of(problem.dtype);
  const int64_t unit = d == kChannel ? sector
                       : d == kColumn && now >= sector
                           ? ceil_div(sector, problem.axes[kChannel].size)
                           : 1;
  const int64_t wanted = now + 1 + now / 5, tiles = std::max<int64_t>(all / wanted, 1);
  return std::min(ceil_div(ceil_div(all, tiles), unit) * unit, all);
}

// Finds the fastest tile shape that fits shared memory.
struct Search {
  Device device;
  std::optional<Layout> best = {};
  double least_cost = INFINITY;  // of all layouts tried, even those with too few tiles to be fast

  double time(const Layout& layout) const {
    return layout.cost() * std::max(device.busy_blocks / layout.tiles(), 1.0);
  }

  // Tries the extents of axis d and of those before it, which are 1 in `layout`.
  void run(const Layout& layout, int d) {
    const Problem& problem = layout.problem();
    for (int64_t extent = 0; extent < problem.results(problem.axes[d]);) {
      const Layout next = layout.with_extent(d, extent = next_extent(problem, d, extent));
      if (next.bytes() > device.shared_bytes) return;
      if (d > 0) {
        run(next, d - 1);
      } else if (next.tiles() < kIndexLimit) {
        least_cost = std::min(least_cost, next.cost());
        if (!best || time(next) < time(*best)) best = next;
      }
    }
  }
};

// Whether each thread can sum a whole long window. That needs enough threads to hide the latency,
// channels that fill a cache line, and sums short enough for float32.
bool suits_long_strips(const Problem& problem, Device device) {
  const int64_t rows = most_taps(problem.axes[kRow], false),
                columns = most_taps(problem.axes[kColumn], false);
  const double results = problem.result_elements(), size = size_of(problem.dtype);
  const double blocks = results * size / (kThreads * kPacketBytes);
  return !problem.backward && !is_pooled(problem.axes[kDepth]) && columns > kMostUnrolledTaps &&
         rows * ceil_div<int64_t>(columns, kTapsLoadedAtOnce) + kTapsLoadedAtOnce <=
             kLongestChain &&
         results * rows * columns <= kMostLongOverlap * problem.source_elements() &&
         problem.axes[kChannel].size * size >= kCacheLineBytes &&
         blocks >= device.busy_blocks * (size > 2 ? kLeastFloatWaves : 1);
}

// Returns false if the strip kernel does not suit the problem.
bool plan_strips(Problem problem, Device device, Plan& plan) {
  const bool is_long = suits_long_strips(problem, device);
  // If only the columns are pooled, treat them as the rows, so that strips run along them. The
  // channels alone must then be wide enough to coalesce the accesses of a warp.
  if (!is_long && problem.axes[kRow].size * problem.axes[kRow].windows == 1 &&
      problem.axes[kChannel].size * size_of(problem.dtype) >= kCacheLineBytes)
    std::swap(problem.axes[kRow], problem.axes[kColumn]);
  const int64_t packet = kPacketBytes / size_of(problem.dtype),
                channels = problem.axes[kChannel].size;
  const auto taps = [&](int d) { return most_taps(problem.axes[d], problem.backward); };
  const Axis& row = problem.axes[kRow];
  Strips& s = plan.strips;
  s.column_taps = taps(kColumn), s.pools_depth = is_pooled(problem.axes[kDepth]);
  const bool is_uniform = has_uniform_divisors(problem);
  s.divides_sources = problem.backward && !is_uniform;
  // A packet of half precision leaves too few registers for both rolling sums and source divisors.
  s.is_rolling = !(s.divides_sources && packet > 4) && row.window == kRollingTaps &&
                 row.stride == 1 && s.column_taps == kRollingTaps;
  const double results = problem.result_elements();
  const double loads = results * taps(kDepth) * (s.is_rolling ? 1 : taps(kRow)) * taps(kColumn);
  bool suits = problem.dtype != DType::kF64 && channels % packet == 0 &&
               results / packet < kIndexLimit &&
               (results + problem.source_elements()) / problem.axes[kOuter].size < kIndexLimit &&
               loads <= kMostStripLoads * (results + problem.source_elements());
  for (int d = kDepth; d <= kColumn; ++d)
    suits &=
        has_spans(problem.axes[d], problem.backward) && (is_long || taps(d) <= kMostUnrolledTaps);
  if (!suits) return false;

  s.rows = problem.results(row);
  const int64_t longest =
      std::clamp<int64_t>(results / packet / (2 * device.busy_blocks * kThreads), 1,
                          is_long ? 1 : kMostStripRows << (s.is_rolling || problem.backward));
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
  s.divides_results =
      !problem.backward && !has_exact_reciprocal(problem) && !(is_uniform && packet > 4);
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
  const auto taps = [&](int d) { return most_taps(problem.axes[d], problem.backward); };
  for (int d = 0; d < shape.rank; ++d)
    shape.split_axis = taps(d) >= taps(shape.split_axis) ? d : shape.split_axis;
  for (shape.group = 1; shape.group < kThreads && shape.group * 8 <= taps(shape.split_axis);)
    shape.group *= 2;
  plan.kernel = Kernel::kAnyRank;
  plan.grid = std::min(ceil_div(shape.results, kThreads / shape.group), kIndexLimit);
  plan.shared_bytes = kThreads * sizeof(double);
}

}  // namespace

Plan make_plan(Problem problem, bool aligned, Device device) {
  std::vector<Axis>& axes = problem.axes;
  const auto is_plain = [](const Axis& axis) { return axis.mode == Mode::kPlain && !axis.taper; };
  if (is_byte(problem.dtype) || !std::all_of(axes.begin(), axes.end(), is_plain))
    throw std::invalid_argument("the CUDA kernels take neither modes nor 8-bit buffers nor taps");
  merge_global_axes(problem);
  while (axes.size() < kRank) axes.insert(axes.begin() + 1, unpooled_axis(1));

  device.busy_blocks =
      std::clamp<int64_t>(problem.bytes() / kLeastBlockBytes, 1, device.busy_blocks);
  Plan plan{};
  plan.dtype = problem.dtype;
  if (axes.size() == kRank && std::all_of(axes.begin(), axes.end(), fits_32_bits)) {
    if (aligned && plan_strips(problem, device, plan)) return plan;
    const bool doubles = problem.dtype == DType::kF64 || longest_chain_of(problem) > kLongestChain;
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
