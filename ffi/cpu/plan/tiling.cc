#include "cpu/plan/tiling.h"

#include <algorithm>

#include "cpu/plan/areas.h"
#include "cpu/plan/moments.h"

namespace jaxpool::cpu {
namespace {

// A buffer should stay in the first-level cache. But short rows stream badly from memory, so rows
// are cut only to keep it in the second. Local moments always use that.
constexpr double kSmallBuffer = 24 << 10, kLargeBuffer = 96 << 10;
constexpr double kWeightedBuffer = 240 << 10;  // the prologue's buffer must hold the halo too
// A tile reads and writes at most this many buffers' worth, which leaves enough tiles to share out.
constexpr double kTrafficPerBuffer = 4;
constexpr int64_t kLeastLanes = 128;        // lanes are cut in multiples of eight cache lines
constexpr int64_t kMostAlignedStride = 16;  // whole strides beyond it would make tiles too large
constexpr int64_t kLeastSharedOverlap = 9;  // with so many windows on a cell, kernels share sums
// Rows of a few channels are made four at once, so that they share their permutations. Sets of rows
// with more elements than this would crowd the cache.
constexpr int64_t kRowsAtOnce = 4, kLongestSharedRow = 2048;
// The divisors of a longer halo than this are costly to plan, so only a few tiles may hold each.
constexpr int64_t kLongestPlannedHalo = 2048, kTilesPerLongHalo = 4;
// A tile has at least so many results for each one that its halo makes it work out again. Short
// tiles can afford more.
constexpr int64_t kResultsPerHalo = 3, kResultsPerShortHalo = 4;

class Tiler {
 public:
  explicit Tiler(Plan& plan)
      : plan_(plan), problem_(plan.problem), tile_(plan.tile), rank_(problem_.axes.size()) {}

  // Cuts the axes from the outermost on, until a tile fits.
  void choose() {
    tile_.resize(rank_);
    for (int d = 0; d < rank_; ++d) tile_[d] = results(d);
    for (int d = 0; d < rank_; ++d) {
      const bool cuts_rows = d >= rank_ - 2 && (d > 1 || tile_[0] > 1);
      const double budget = !cuts_rows && !problem_.moments ? kSmallBuffer
                            : problem_.weighted             ? kWeightedBuffer
                                                            : kLargeBuffer;
      if (bytes() <= budget) break;
      const int64_t fits = most_within(d, budget), unit = multiple(d);
      const int64_t least = std::max(least_results(d), unit);
      const int64_t count =
          least > fits ? std::max<int64_t>(results(d) / least, 1) : ceil_div(results(d), fits);
      tile_[d] = std::min(ceil_div(ceil_div(results(d), count), unit) * unit, results(d));
      const double allowed = problem_.moments ? 2 * budget : std::min(2 * budget, kLargeBuffer);
      if (bytes() <= allowed || least <= fits) break;
    }
  }

 private:
  int64_t results(int d) const { return problem_.results(problem_.axes[d]); }

  int64_t most_within(int d, double budget) {
    int64_t low = 0, high = results(d);
    while (low < high) {
      tile_[d] = high - (high - low) / 2;
      bytes() <= budget ? low = tile_[d] : high = tile_[d] - 1;
    }
    return low;
  }

  // The elements of a tile, once the first `done` steps have run.
  double volume(size_t done) const {
    double volume = 1;
    for (int d = 0; d < rank_; ++d) {
      volume *= step_of(d) < done ? tile_[d] : source_span(problem_, problem_.axes[d], tile_[d]);
    }
    return volume;
  }

  size_t step_of(int d) const {
    size_t s = 0;
    while (s < plan_.steps.size() && !plan_.steps[s].pools(d)) ++s;
    return s;
  }

  int arrays_after(size_t step) const {
    const std::optional<Moments>& moments = problem_.moments;
    if (!moments) return 1;
    if (plan_.steps[step].role != Role::kPrologue) return arrays_between_steps(*moments);
    return problem_.backward ? moments->gradients : moments->inputs;
  }

  double bytes() const {
    // Sources that tiles share are still in the cache, so only their share counts as traffic.
    const double share = static_cast<double>(problem_.bytes()) / problem_.result_elements();
    double most = volume(plan_.steps.size()) * share / kTrafficPerBuffer;
    for (size_t s = 1; s < plan_.steps.size(); ++s) {
      most = std::max(most, volume(s) * size_of(sum_type(problem_.dtype)) * arrays_after(s - 1));
    }
    return most;
  }

  // Neighbouring tiles share a halo of sources. A first step that sums each window by itself only
  // reads it twice. Any other works on it twice, and so does every step before that one.
  int64_t least_results(int d) const {
    const Axis& axis = problem_.axes[d];
    if (!is_pooled(axis)) return 1;
    const int64_t shared = std::max<int64_t>(axis.extent() - axis.stride, 0);
    const int64_t halo = axis.adaptive()     ? results(d) / problem_.sources(axis)
                         : problem_.backward ? shared
                                             : ceil_div(shared, axis.stride);
    const size_t s = step_of(d);
    // Going backward, the divisors of a border tile's whole halo are planned too.
    if (s == 0 && problem_.backward && !has_uniform_divisor(axis) && halo > kLongestPlannedHalo)
      return halo / kTilesPerLongHalo;
    if (s > 0 && axis.mode == Mode::kWrap) return results(d);  // each end reads the other
    // The prologue of moments is cheap beside their pooling.
    if (problem_.moments && s == (plan_.steps[0].role == Role::kPrologue))
      return s > 0 || is_scanned(plan_, d) ? halo : 1;
    if (s == 0)
      return !axis.adaptive() && !axis.taper && most_taps(axis, true) >= kLeastSharedOverlap ? halo
                                                                                             : 1;
    // Each tile within one window also repeats the steps that shrank that window's source.
    const int64_t window = volume(s) < volume(0) ? results(d) / problem_.sources(axis) : 1;
    return std::max(
        {window, std::min(kResultsPerShortHalo * halo, kLeastLanes / 2), kResultsPerHalo * halo});
  }

  // Tiles are whole vectors, whole strides and whole sets of rows, so that most are alike.
  int64_t multiple(int d) const {
    const Axis& axis = problem_.axes[d];
    const int64_t channels = problem_.axes.back().size;
    if (d == rank_ - 1) return kLeastLanes;
    int64_t unit = 1, inner = 1;
    for (int e = d + 1; e < rank_; ++e) inner *= std::max(problem_.axes[e].size, results(e));
    if (d < rank_ - 2 && channels < plan_.width && inner <= kLongestSharedRow) unit = kRowsAtOnce;
    if (axis.taper) unit = kRowsAtOnce;  // which share their loads
    // A row fills a few vectors, unless each result has long sums anyway.
    if (d == rank_ - 2 && problem_.sources(axis) / results(d) < kLeastLanes)
      unit = ceil_div(ceil_div(kLeastLanes / 2, channels), unit) * unit;
    if (axis.adaptive() && results(d) > kMostExactDivisor) {
      const int64_t period = results(d) / std::gcd(axis.size, axis.windows);
      if (period <= kLongestListedPeriod) return ceil_div(unit, period) * period;
    }
    if (!problem_.backward || axis.stride > kMostAlignedStride) return unit;
    return ceil_div(unit, axis.stride) * axis.stride;
  }

  Plan& plan_;
  const Problem& problem_;
  std::vector<int64_t>& tile_;
  int rank_;
};

}  // namespace

void choose_tiles(Plan& plan) { Tiler(plan).choose(); }

}  // namespace jaxpool::cpu
