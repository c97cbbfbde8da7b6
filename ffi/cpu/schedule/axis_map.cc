#include "cpu/schedule/axis_map.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cpu/plan/areas.h"

namespace jaxpool::cpu {
namespace {

constexpr int64_t kMostPadded = 4;    // times its size, for an axis whose padding is written out
constexpr double kMostUnread = 0.25;  // of a row, that costs less than a gap in it
constexpr int64_t kShortRow = 32;     // elements; a part of one would not fill a vector

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

Range reach_of(const Problem& problem, const Axis& axis, Range results, bool backward) {
  if (axis.adaptive()) {
    const int64_t from = problem.sources(axis), to = problem.results(axis);
    return {results.begin * from / to, ceil_div(results.end * from, to)};
  }
  const int64_t stride = axis.stride, low = axis.pad_low;
  if (!backward) {
    return {results.begin * stride - low, (results.end - 1) * stride - low + axis.extent()};
  }
  return {floor_div(results.begin + low - axis.extent(), stride) + 1,
          floor_div(results.end - 1 + low, stride) + 1};
}

}  // namespace

AxisMap::AxisMap(const Problem& problem, const Axis& axis, Range results)
    : AxisMap(problem, axis, results, problem.backward) {}

AxisMap::AxisMap(const Problem& problem, const Axis& axis, Range results, bool backward)
    : problem_(&problem), axis_(axis), backward_(backward), results_(results) {
  if (const auto mirror = backward ? Borders{axis}.transposed() : std::nullopt) {
    axis_ = *mirror, backward_ = false;
    halves_ends_ = axis.mode == Mode::kReflect;
  }
  reach_ = reach_of(problem, axis_, results, backward_);
  const int64_t end = backward_ ? axis.windows : axis.data_end;
  sources_ = {std::clamp<int64_t>(reach_.begin, 0, end), std::clamp<int64_t>(reach_.end, 0, end)};
  // With the few cells that no window reads, rows stay contiguous for the steps before this one.
  const int64_t unread = end - sources_.end;
  const bool is_short =
      &axis == &problem.axes.end()[-2] && end * problem.axes.back().size <= kShortRow;
  if (results.size() == problem.results(axis) && (unread <= kMostUnread * end || is_short))
    sources_.end = end;
  if (!has_borders(axis)) return;

  const Borders borders{axis_};
  meets_border_ = results.begin < interior().begin || results.end > interior().end;
  if (!meets_border_) return;
  Range hull{INT64_MAX, 0};
  const auto hold = [&](Range r) {
    if (r.size()) hull = {std::min(hull.begin, r.begin), std::max(hull.end, r.end)};
  };
  if (backward_) {
    for (const Range positions : borders.positions_of(results)) {
      if (positions.size()) hold(AxisMap(problem, borders.written_out(), positions).sources());
    }
  } else {
    const Range positions = AxisMap(problem, borders.written_out(), results, false).sources();
    for (int64_t p = positions.begin; p < positions.end; ++p)
      hold({borders.cell_at(p), borders.cell_at(p) + 1});
  }
  sources_ = {std::min(hull.begin, hull.end), hull.end};
}

Range AxisMap::interior() const {
  const Range range = Borders{axis_}.interior(backward_);
  return {range.begin + halves_ends_, range.end - halves_ends_};
}

int64_t AxisMap::period() const {
  if (axis_.adaptive()) return problem_->results(axis_) / std::gcd(axis_.size, axis_.windows);
  return backward_ ? axis_.stride : 1;
}

int64_t AxisMap::phase() const {
  if (meets_border_) return -1 - results_.begin;
  if (has_unlisted_overlaps(axis_)) return sources_.size();
  // All the tiles within one long window copy its source.
  if (backward_ && !axis_.taper && sources_.size() == 1 && axis_.dilation == 1 &&
      has_uniform_divisor(axis_) && axis_.windows_of(results_.begin).count &&
      axis_.windows_of(results_.end - 1).count)
    return INT64_MAX;
  bool interior = reach_.begin == sources_.begin && reach_.end == sources_.end;
  if (interior && backward_ && !axis_.adaptive()) {
    const auto whole = [&](int64_t i) {
      return !axis_.averaged || axis_.divisor(i) == axis_.window;
    };
    interior = results_.end <= axis_.data_end && whole(sources_.begin) && whole(sources_.end - 1);
  }
  return interior ? results_.begin % period() : -1 - results_.begin;
}

std::vector<double> AxisMap::factors(bool divides) const {
  if (has_uniform_divisor(axis_)) return {};
  const Range windows = backward_ ? sources_ : results_;
  std::vector<double> factors(windows.size());
  for (int64_t i = 0; i < windows.size(); ++i) {
    const double divisor = divisor_of(axis_, windows.begin + i);
    factors[i] = divides ? divisor : 1 / divisor;
  }
  return factors;
}

Grid AxisMap::grid() const {
  if (axis_.adaptive() || (backward_ && axis_.data_end < axis_.size) ||
      (axis_.windows - 1) * axis_.stride + axis_.extent() > kMostPadded * axis_.size) {
    return {};
  }
  const int64_t lowest = results_.begin + axis_.pad_low - axis_.extent() + 1;
  return {backward_, axis_.window, axis_.stride, axis_.dilation,
          backward_ ? sources_.begin * axis_.stride - lowest : reach_.begin - sources_.begin};
}

// Going forward, every result has all the taps. Going backward, a cell has only those that reach it
// from the start of some window, which depends on the cell modulo the stride.
const Phase* AxisMap::phases(Tables& tables) const {
  const std::vector<double>& weights = axis_.taper->taps();
  tables.taps.resize(std::min(period(), results_.size()));
  for (int64_t i = 0; i < axis_.window; ++i) {
    const int64_t j = backward_ ? axis_.window - 1 - i : i;
    if (weights[j] == 0) continue;
    if (!backward_) {
      tables.taps[0].push_back({reach_.begin + j * axis_.dilation - sources_.begin, weights[j]});
      continue;
    }
    // Tap j of window w reads the tile's result w * stride + lead.
    const int64_t lead = j * axis_.dilation - axis_.pad_low - results_.begin;
    const int64_t window = -floor_div(lead, axis_.stride), phase = window * axis_.stride + lead;
    if (phase < results_.size())
      tables.taps[phase].push_back({window - sources_.begin, weights[j]});
  }
  for (const std::vector<Tap>& taps : tables.taps)
    tables.phases.push_back({taps.data(), static_cast<int64_t>(taps.size())});
  return tables.phases.data();
}

// In whole numbers, so that exact sums stay exact. A window's overlaps add up to its divisor.
Areas AxisMap::areas() const {
  const int64_t common = std::gcd(axis_.size, axis_.windows);
  return {0, problem_->sources(axis_) / common, problem_->results(axis_) / common};
}

void AxisMap::list_areas(Tables& tables) const {
  const int64_t result = areas().result_length, source = areas().source_length;
  for (int64_t i = results_.begin; i < results_.end; ++i) {
    const int64_t first = tables.map.size();
    for (int64_t j = i * result / source; j * source < (i + 1) * result; ++j) {
      tables.map.push_back(j - sources_.begin);
      tables.weights.push_back(std::min((i + 1) * result, (j + 1) * source) -
                               std::max(i * result, j * source));
    }
    tables.spans.push_back({first, static_cast<int64_t>(tables.map.size()) - first, 1});
  }
}

// The windows that read each cell, where it lies or in a border.
void AxisMap::list_readers(const std::vector<double>& factors, Tables& tables) const {
  const Borders borders{axis_};
  Axis flat = borders.written_out();
  flat.averaged = true;
  for (int64_t cell = results_.begin; cell < results_.end; ++cell) {
    std::map<int64_t, int64_t> times;
    for (const Range positions : borders.positions_of({cell, cell + 1})) {
      if (positions.size() == 1) {
        const Taps<int64_t> taps = flat.windows_of(positions.begin);
        for (int64_t t = 0; t < taps.count; ++t)
          ++times[taps.first + t * flat.window_step - sources_.begin];
      }
      if (positions.size() <= 1) continue;
      // The whole border of an "edge". A divisor counts a window's taps within a range.
      flat.count_begin = positions.begin, flat.count_end = std::min(positions.end, flat.data_end);
      const Range windows = reach_of(*problem_, flat, positions, true);
      for (int64_t i = std::max<int64_t>(windows.begin, 0); i < std::min(windows.end, flat.windows);
           ++i) {
        if (const int64_t taps = flat.divisor(i)) times[i - sources_.begin] += taps;
      }
    }
    tables.spans.push_back(
        {static_cast<int64_t>(tables.map.size()), static_cast<int64_t>(times.size()), 1});
    for (const auto& [source, count] : times) {
      tables.map.push_back(source);
      tables.weights.push_back(count * (factors.empty() ? 1 : factors[source]));
    }
  }
}

Windows AxisMap::listed(const Tables& tables) const {
  Windows windows = kCopy;
  windows.spans = tables.spans.data(), windows.map = tables.map.data();
  // The end cell of an "edge" is read by the first or last windows in order, which needs no map.
  if (backward_ && results_.size() == 1 && !tables.map.empty() &&
      tables.map.back() + 1 == static_cast<int64_t>(tables.map.size()))
    windows.map = nullptr;
  windows.weights = tables.weights.empty() ? nullptr : tables.weights.data();
  windows.results = results_.size(), windows.sources = tables.map.size();
  return windows;
}

Windows AxisMap::positions_to_cells(Tables& tables) const {
  const Borders borders{axis_};
  const auto all = borders.positions_of(results_);
  for (int64_t cell = results_.begin; cell < results_.end; ++cell) {
    const auto own = borders.positions_of({cell, cell + 1});
    const int64_t first = tables.map.size();
    for (int64_t r = 0, before = 0; r < 3; before += all[r++].size()) {
      for (int64_t p = own[r].begin; p < own[r].end; ++p)
        tables.map.push_back(before + p - all[r].begin);
    }
    tables.spans.push_back({first, static_cast<int64_t>(tables.map.size()) - first, 1});
  }
  return listed(tables);
}

Windows AxisMap::windows(const std::vector<double>& factors, Tables& tables) const {
  if (meets_border_ && !backward_) {
    const Borders borders{axis_};
    const AxisMap flat(*problem_, borders.written_out(), results_, false);
    Windows windows = flat.windows(factors, tables);
    for (int64_t p = flat.sources_.begin; p < flat.sources_.end; ++p)
      tables.map.push_back(borders.cell_at(p) - sources_.begin);
    windows.map = tables.map.data();
    if (!halves_ends_) return windows;
    // Both factors are exact.
    const auto weight = [&](int64_t cell) { return cell == 0 || cell == axis_.size - 1 ? 2. : 1.; };
    for (const int64_t source : tables.map)
      tables.weights.push_back(weight(sources_.begin + source));
    for (int64_t i = 0; i < results_.size(); ++i)
      tables.spans[i].factor /= weight(results_.begin + i);
    windows.weights = tables.weights.data();
    return windows;
  }
  Windows windows{};
  if (has_unlisted_overlaps(axis_)) {
    windows.results = results_.size(), windows.sources = sources_.size();
    windows.areas = areas();
    return windows;
  }
  if (meets_border_ || axis_.mode == Mode::kArea) {
    meets_border_ ? list_readers(factors, tables) : list_areas(tables);
    windows = listed(tables);
  } else {
    tables.spans.reserve(results_.size());
    for (int64_t i = results_.begin; i < results_.end; ++i) {
      const Taps<int64_t> taps = backward_ ? axis_.windows_of(i) : axis_.cells_of(i);
      tables.spans.push_back({taps.count ? taps.first - sources_.begin : 0, taps.count,
                              backward_ || factors.empty() ? 1 : factors[i - results_.begin]});
    }
    windows.spans = tables.spans.data();
    windows.results = results_.size(), windows.sources = sources_.size();
    windows.step = backward_ ? axis_.window_step : axis_.dilation;
    windows.classes = backward_ ? axis_.dilation : axis_.window_step;
    windows.weights = backward_ && !factors.empty() ? factors.data() : nullptr;
    windows.grid = grid();
    if (axis_.taper) windows.phases = phases(tables);
  }
  windows.period = period();
  windows.shift = axis_.adaptive() ? problem_->sources(axis_) / std::gcd(axis_.size, axis_.windows)
                  : backward_      ? 1
                                   : axis_.stride;
  return windows;
}

}  // namespace jaxpool::cpu
