#include "cpu/axis_map.h"

#include <algorithm>
#include <numeric>

namespace jaxpool::cpu {
namespace {

constexpr int64_t kMostPadded = 4;    // times its size, for an axis whose padding is written out
constexpr double kMostUnread = 0.25;  // of a row, that costs less than a gap in it
constexpr int64_t kShortRow = 32;     // elements; a part of one would not fill a vector

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

Range reach_of(const Problem& problem, const Axis& axis, Range results) {
  if (axis.adaptive()) {
    const int64_t from = problem.sources(axis), to = problem.results(axis);
    return {results.begin * from / to, ceil_div(results.end * from, to)};
  }
  const int64_t stride = axis.stride, low = axis.pad_low;
  if (!problem.backward) {
    return {results.begin * stride - low, (results.end - 1) * stride - low + axis.extent()};
  }
  return {floor_div(results.begin + low - axis.extent(), stride) + 1,
          floor_div(results.end - 1 + low, stride) + 1};
}

}  // namespace

AxisMap::AxisMap(const Problem& problem, const Axis& axis, Range results)
    : problem_(problem), axis_(axis), results_(results), reach_(reach_of(problem, axis, results)) {
  const int64_t end = problem.backward ? axis.windows : axis.data_end;
  sources_ = {std::clamp<int64_t>(reach_.begin, 0, end), std::clamp<int64_t>(reach_.end, 0, end)};
  // With the few cells that no window reads, rows stay contiguous for the steps before this one.
  const int64_t unread = end - sources_.end;
  const bool is_short =
      &axis == &problem.axes.end()[-2] && end * problem.axes.back().size <= kShortRow;
  if (results.size() == problem.results(axis) && (unread <= kMostUnread * end || is_short))
    sources_.end = end;
}

int64_t AxisMap::period() const {
  if (axis_.adaptive()) return problem_.results(axis_) / std::gcd(axis_.size, axis_.windows);
  return problem_.backward ? axis_.stride : 1;
}

int64_t AxisMap::phase() const {
  // All the tiles within one long window copy its source.
  if (problem_.backward && sources_.size() == 1 && axis_.dilation == 1 &&
      has_uniform_divisor(axis_) && axis_.windows_of(results_.begin).count &&
      axis_.windows_of(results_.end - 1).count)
    return INT64_MAX;
  bool interior = reach_.begin == sources_.begin && reach_.end == sources_.end;
  if (interior && problem_.backward && !axis_.adaptive()) {
    const auto whole = [&](int64_t i) {
      return !axis_.averaged || axis_.divisor(i) == axis_.window;
    };
    interior = results_.end <= axis_.data_end && whole(sources_.begin) && whole(sources_.end - 1);
  }
  return interior ? results_.begin % period() : -1 - results_.begin;
}

std::vector<double> AxisMap::factors(bool divides) const {
  if (has_uniform_divisor(axis_)) return {};
  const Range windows = problem_.backward ? sources_ : results_;
  std::vector<double> factors(windows.size());
  for (int64_t i = 0; i < windows.size(); ++i) {
    const double divisor = axis_.divisor(windows.begin + i);
    factors[i] = divides ? divisor : 1 / divisor;
  }
  return factors;
}

Grid AxisMap::grid() const {
  const bool backward = problem_.backward;
  if (axis_.adaptive() || (backward && axis_.data_end < axis_.size) ||
      (axis_.windows - 1) * axis_.stride + axis_.extent() > kMostPadded * axis_.size) {
    return {};
  }
  const int64_t lowest = results_.begin + axis_.pad_low - axis_.extent() + 1;
  return {backward, axis_.window, axis_.stride, axis_.dilation,
          backward ? sources_.begin * axis_.stride - lowest : reach_.begin - sources_.begin};
}

Windows AxisMap::windows(const std::vector<double>& factors, std::vector<Span>& spans) const {
  const bool backward = problem_.backward;
  spans.resize(results_.size());
  for (int64_t i = 0; i < results_.size(); ++i) {
    const Taps<int64_t> taps =
        backward ? axis_.windows_of(results_.begin + i) : axis_.cells_of(results_.begin + i);
    spans[i] = {taps.count ? taps.first - sources_.begin : 0, taps.count,
                backward || factors.empty() ? 1 : factors[i]};
  }
  Windows windows{};
  windows.spans = spans.data();
  windows.results = results_.size(), windows.sources = sources_.size();
  windows.step = backward ? axis_.window_step : axis_.dilation;
  windows.classes = backward ? axis_.dilation : axis_.window_step;
  windows.period = period();
  windows.shift = axis_.adaptive() ? problem_.sources(axis_) / std::gcd(axis_.size, axis_.windows)
                  : backward       ? 1
                                   : axis_.stride;
  windows.weights = backward && !factors.empty() ? factors.data() : nullptr;
  windows.grid = grid();
  return windows;
}

}  // namespace jaxpool::cpu
