#include "cpu/tiling.h"

#include <algorithm>

namespace jaxpool::cpu {
namespace {

// A buffer should stay in the first-level cache. But short rows stream badly from memory, so rows
// are cut only to keep it in the second.
constexpr double kSmallBuffer = 32 << 10;
constexpr double kLargeBuffer = 128 << 10;
// A tile reads and writes at most this many buffers' worth, which leaves enough to share out.
constexpr double kTrafficPerBuffer = 4;
constexpr int64_t kLeastLanes = 64;         // four cache lines
constexpr int64_t kPlaneVectors = 4;        // a strip, for a kernel that turns planes into lanes
constexpr int64_t kMostAlignedStride = 16;  // whole strides beyond it would make tiles too large
constexpr double kMinorShare = 32;  // a step that sees this much less of the data may run badly

class Tiler {
 public:
  explicit Tiler(Plan& plan)
      : plan_(plan), problem_(plan.problem), tile_(plan.tile), rank_(problem_.axes.size()) {}

  void choose() {
    tile_.resize(rank_);
    spans_.resize(rank_);
    for (int d = 0; d < rank_; ++d) set(d, results(d));
    for (int d = 0; d < rank_; ++d) {
      const bool cuts_rows = d >= rank_ - 2 && (d > 1 || tile_[0] > 1);
      const double budget = cuts_rows ? kLargeBuffer : kSmallBuffer;
      if (bytes() <= budget) break;
      const int64_t fits = first_where(d, [&] { return bytes() > budget; }) - 1;
      const int64_t filled = first_where(d, [&] { return has_enough_planes(); });
      const int64_t least = std::max(least_results(d), filled), unit = multiple(d);
      const int64_t count =
          least > fits ? std::max<int64_t>(results(d) / least, 1) : ceil_div(results(d), fits);
      int64_t each = ceil_div(ceil_div(results(d), count), unit) * unit;
      const auto has_stub = [&] { return results(d) % each && results(d) % each < unit; };
      while (d == rank_ - 2 && each < results(d) && has_stub()) each += unit;
      set(d, std::min(each, results(d)));
      if (least <= fits) break;
    }
    plan_.tiles = 1;
    for (int d = 0; d < rank_; ++d) plan_.tiles *= ceil_div(results(d), tile_[d]);
  }

 private:
  int64_t results(int d) const { return problem_.results(problem_.axes[d]); }

  void set(int d, int64_t count) {
    tile_[d] = count;
    spans_[d] = source_span(problem_, problem_.axes[d], count);
  }

  // The least tile along axis d for which `holds`, or else the whole axis.
  template <class F>
  int64_t first_where(int d, F holds) {
    int64_t low = 1, high = results(d);
    while (low < high) {
      set(d, low + (high - low) / 2);
      holds() ? high = tile_[d] : low = tile_[d] + 1;
    }
    return low;
  }

  // The elements of the axes before `end`, once the first `done` steps have run.
  double volume(size_t done, int end) const {
    double volume = 1;
    for (int d = 0; d < end; ++d) volume *= step_of(d) < done ? tile_[d] : spans_[d];
    return volume;
  }

  size_t step_of(int d) const {
    size_t s = 0;
    while (s < plan_.steps.size() && !plan_.steps[s].pools(d)) ++s;
    return s;
  }

  double bytes() const {
    const size_t steps = plan_.steps.size();
    // Sources that tiles share are still in the cache, so only their share counts as traffic.
    const double share = static_cast<double>(problem_.bytes()) / problem_.result_elements();
    // A few channels take several passes over the tile.
    const bool is_narrow = steps == 1 && problem_.axes.back().size < 4 * plan_.width;
    double most =
        volume(steps, rank_) * share / (is_narrow ? kTrafficPerBuffer / 2 : kTrafficPerBuffer);
    for (size_t s = 0; s < steps; ++s) {
      const Step& step = plan_.steps[s];
      const bool transposes = step.kernel->traits & Kernel::kWantsPlanes;
      // A grid that pools outer axes too has no padding, so the copy before it is skipped.
      const Step& next = plan_.steps[std::min(s + 1, steps - 1)];
      const bool may_skip = step.copies() && next.kernel->on_grid && next.end - next.begin > 1;
      double held = s + 1 < steps && !may_skip ? volume(s + 1, rank_) : 0;
      if (transposes) held = std::max(volume(s, rank_), volume(s + 1, rank_));
      most = std::max(most, held * size_of(sum_type(problem_.dtype)));
    }
    return most;
  }

  bool has_enough_planes() const {
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      const Step& step = plan_.steps[s];
      const int64_t wanted = wanted_planes(step);
      if (wanted == 1) continue;
      if (volume(s, rank_) * kMinorShare < volume(0, rank_)) continue;
      double all = 1;
      for (int d = 0; d < step.begin; ++d) {
        all *= step_of(d) < s ? results(d) : problem_.sources(problem_.axes[d]);
      }
      return volume(s, step.begin) >= std::min<double>(all, wanted);
    }
    return true;
  }

  // The results along the innermost axis that fill a few vectors, unless each has long sums anyway.
  int64_t row_unit(int d) const {
    if (d != rank_ - 2 || problem_.sources(problem_.axes[d]) / results(d) >= kLeastLanes) return 1;
    return ceil_div(kLeastLanes, problem_.axes.back().size);
  }

  int64_t wanted_planes(const Step& step) const {
    const int traits = step.kernel->traits;
    if (traits & Kernel::kWantsFourPlanes) {
      return problem_.axes[step.begin].windows >= kLeastLanes ? 4 : 1;
    }
    if (!(traits & Kernel::kWantsPlanes)) return 1;
    return plan_.width * ceil_div(kPlaneVectors, problem_.axes.back().size);
  }

  // Neighbouring tiles share a halo of sources. A first step that sums in registers only reads it
  // twice. Any other works on it twice, and so does every step before that one.
  int64_t least_results(int d) const {
    if (d == rank_ - 1) return kLeastLanes;
    const Axis& axis = problem_.axes[d];
    const int64_t least = row_unit(d);
    if (!is_pooled(axis)) return least;
    const int64_t shared = std::max<int64_t>(axis.extent() - axis.stride, 0);
    const int64_t halo = axis.adaptive()     ? results(d) / problem_.sources(axis)
                         : problem_.backward ? shared
                                             : ceil_div(shared, axis.stride);
    const size_t s = step_of(d);
    const int works_on_halo = Kernel::kSharesSums | Kernel::kWantsPlanes;
    if (s == 0) return std::max(least, plan_.steps[0].kernel->traits & works_on_halo ? halo : 1);
    // Each tile within one window also repeats the steps that shrank that window's source.
    const bool has_shrunk = volume(s, rank_) < volume(0, rank_);
    const int64_t window = has_shrunk ? results(d) / problem_.sources(axis) : 1;
    return std::max({least, window, std::min(4 * halo, kLeastLanes), 2 * halo});
  }

  // Tiles are whole vectors, whole strides and whole groups, so that most have the same tables.
  int64_t multiple(int d) const {
    const Axis& axis = problem_.axes[d];
    if (d == rank_ - 1) return kLeastLanes;
    if (!is_pooled(axis)) return 1;
    const int64_t vectors = row_unit(d);
    const bool groups =
        axis.stride == 1 && !axis.adaptive() && plan_.steps[step_of(d)].end == d + 1;
    const int64_t group = axis.window >= 4 * kGroup ? 2 * kGroup : kGroup;
    const int64_t stride = problem_.backward && axis.stride <= kMostAlignedStride ? axis.stride : 1;
    return vectors * stride * (groups && vectors == 1 ? group : 1);
  }

  Plan& plan_;
  const Problem& problem_;
  std::vector<int64_t>& tile_;
  std::vector<int64_t> spans_;  // the most sources of a tile
  int rank_;
};

}  // namespace

void choose_tiles(Plan& plan) { Tiler(plan).choose(); }

}  // namespace jaxpool::cpu
