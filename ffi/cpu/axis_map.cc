#include "cpu/axis_map.h"

#include <algorithm>
#include <numeric>

namespace jaxpool::cpu {
namespace {

constexpr size_t kLongestCycle = 32;  // of spans, that runs are looked for in

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// The parts of `from` equal parts that parts i, i + 1, ... of `to` overlap, without dividing.
class Overlaps {
 public:
  Overlaps(int64_t i, int64_t from, int64_t to)
      : edge_(i * from / to), rest_(i * from % to), whole_(from / to), part_(from % to), to_(to) {}

  Taps<int64_t> next() {
    const int64_t first = edge_;
    const bool carries = (rest_ += part_) >= to_;
    rest_ -= carries ? to_ : 0;
    edge_ += whole_ + carries;
    return {first, edge_ + (rest_ > 0) - first};
  }

 private:
  int64_t edge_, rest_, whole_, part_, to_;
};

}  // namespace

AxisMap::AxisMap(const Problem& problem, const Axis& axis, bool divides, bool is_grid)
    : problem_(problem),
      axis_(axis),
      divides_(divides),
      is_grid_(is_grid),
      varies_(!has_uniform_divisor(axis)) {}

Range AxisMap::reach_of(Range results) const {
  if (axis_.adaptive()) {
    const int64_t from = problem_.sources(axis_), to = problem_.results(axis_);
    return {results.begin * from / to, ceil_div(results.end * from, to)};
  }
  const int64_t stride = axis_.stride, low = axis_.pad_low;
  if (!problem_.backward) {
    return {results.begin * stride - low, (results.end - 1) * stride - low + axis_.extent()};
  }
  return {floor_div(results.begin + low - axis_.extent(), stride) + 1,
          floor_div(results.end - 1 + low, stride) + 1};
}

bool AxisMap::is_interior() const {
  if (axis_.adaptive() || reach_.begin != sources_.begin || reach_.end != sources_.end)
    return false;
  if (!problem_.backward) return true;
  const auto whole = [&](int64_t i) { return !varies_ || axis_.divisor(i) == axis_.window; };
  return results_.end <= axis_.data_end && whole(sources_.begin) && whole(sources_.end - 1);
}

void AxisMap::move_to(Range results) {
  if (results.begin == results_.begin && results.end == results_.end) return;
  results_ = results;
  reach_ = reach_of(results);
  const int64_t end = problem_.backward ? axis_.windows : axis_.data_end;
  sources_ = {std::clamp<int64_t>(reach_.begin, 0, end), std::clamp<int64_t>(reach_.end, 0, end)};
  if (!is_pooled(axis_)) return;
  // With the few cells that no window reads, rows stay contiguous for the steps before this one.
  const bool is_whole = results.size() == problem_.results(axis_);
  if (is_whole && !is_grid_ && 4 * (end - sources_.end) <= end) sources_.end = end;

  const bool interior = is_interior();
  const auto serves = [&](const Tables& tables) {
    const int64_t distance = results.begin - tables.results.begin;
    const bool in_step = !problem_.backward || distance % axis_.stride == 0;
    return tables.results.size() == results.size() &&
           (distance == 0 || (interior && tables.interior && in_step));
  };
  current_ = std::find_if(kept_.begin(), kept_.end(), serves) - kept_.begin();
  if (current_ < static_cast<int>(kept_.size())) return;
  Tables& tables = kept_[current_ = versions_ % kept_.size()];
  tables.results = results;
  tables.interior = interior;
  tables.has_factors = tables.has_table = false;
  tables.version = ++versions_;
}

const double* AxisMap::factors() {
  Tables& tables = kept_[current_];
  if (tables.has_factors) return tables.factors.data();
  const Range windows = problem_.backward ? sources_ : results_;
  tables.factors.resize(windows.size());
  Overlaps overlaps(axis_.adaptive() ? windows.begin : 0, axis_.size, axis_.windows);
  for (int64_t i = 0; i < windows.size(); ++i) {
    const double count =
        axis_.adaptive() ? overlaps.next().count : axis_.divisor(windows.begin + i);
    tables.factors[i] = divides_ ? count : 1 / count;
  }
  tables.has_factors = true;
  return tables.factors.data();
}

void AxisMap::add_span(int64_t result, int64_t copies, Taps<int64_t> taps, double factor,
                       int64_t most) {
  Tables& tables = kept_[current_];
  const int64_t first = taps.count ? taps.first - sources_.begin : 0;
  if (!tables.spans.empty() && tables.table.period == 1) {
    Span& last = tables.spans.back();
    if (last.first == first && last.count == taps.count && last.factor == factor &&
        last.copies + copies <= most) {
      last.copies += copies;
      return;
    }
  }
  Span& span = tables.spans.emplace_back();
  span.first = first;
  span.count = taps.count;
  span.place = result - results_.begin;
  span.copies = copies;
  span.factor = factor;
}

// How often a span recurs, `cycle` spans apart.
int64_t AxisMap::repeats(size_t index, size_t cycle) const {
  const Tables& tables = kept_[current_];
  const Span& span = tables.spans[index];
  const double* weights = tables.table.weights;
  int64_t n = 1;
  for (size_t i = index + cycle; i < tables.spans.size() && !in_run_[i]; i += cycle, ++n) {
    const Span &next = tables.spans[i], &second = tables.spans[index + cycle];
    bool alike = next.count == span.count && next.copies == span.copies &&
                 next.factor == span.factor &&
                 next.first - span.first == n * (second.first - span.first) &&
                 next.place - span.place == n * (second.place - span.place);
    for (int64_t j = 0; weights && alike && j < span.count * tables.table.step;
         j += tables.table.step) {
      alike = weights[next.first + j] == weights[span.first + j];
    }
    if (!alike) break;
  }
  return n;
}

void AxisMap::find_runs() {
  // The pattern of spans recurs after this many results.
  const int64_t results = problem_.results(axis_);
  const int64_t period = axis_.adaptive()    ? results / std::gcd(axis_.size, axis_.windows)
                         : problem_.backward ? axis_.stride
                                             : 1;
  Tables& tables = kept_[current_];
  tables.runs.clear();
  in_run_.assign(tables.spans.size(), false);
  for (size_t i = 0; i < tables.spans.size(); ++i) {
    if (in_run_[i]) continue;
    const Span& span = tables.spans[i];
    size_t cycle = 1;
    int64_t count = repeats(i, 1);
    if (count < kGroup && span.place + 2 * period <= results_.size()) {
      const size_t most = std::min(i + kLongestCycle, tables.spans.size());
      size_t j = i + 1;
      while (j < most && tables.spans[j].place < span.place + period) ++j;
      if (const int64_t more = repeats(i, j - i); more > count) count = more, cycle = j - i;
    }
    for (int64_t n = 1; n < count; ++n) in_run_[i + n * cycle] = true;
    const Span& second = tables.spans[count > 1 ? i + cycle : i];
    tables.runs.push_back({&span, count, second.first - span.first, second.place - span.place});
  }
  tables.table.runs = tables.runs.data();
  tables.table.run_count = tables.runs.size();
}

const Table& AxisMap::table(bool scaled, int64_t most_copies, bool with_runs) {
  Tables& tables = kept_[current_];
  if (tables.has_table) return tables.table;
  const bool backward = problem_.backward;
  tables.table.step = backward ? axis_.window_step : axis_.dilation;
  tables.table.period = backward ? axis_.dilation : axis_.window_step;
  const double* factor = varies_ && (scaled || backward) ? factors() : nullptr;

  tables.spans.clear();
  Overlaps overlaps(axis_.adaptive() ? results_.begin : 0, problem_.sources(axis_),
                    problem_.results(axis_));
  for (int64_t i = results_.begin, copies = 1; i < results_.end; i += copies) {
    const Taps<int64_t> taps = axis_.adaptive() ? overlaps.next()
                               : backward       ? axis_.windows_of(i)
                                                : axis_.cells_of(i);
    if (backward && !axis_.adaptive() && axis_.dilation == 1) {
      // The next cells lie in the same windows, until the first of those ends or another begins.
      const auto start = [&](int64_t window) { return window * axis_.stride - axis_.pad_low; };
      const int64_t next = taps.first + taps.count;
      int64_t end = std::min({results_.end, axis_.data_end, i + most_copies});
      if (next < axis_.windows) end = std::min(end, start(next));
      if (taps.count) end = std::min(end, start(taps.first) + axis_.window);
      copies = std::max<int64_t>(end - i, 1);
    }
    add_span(i, copies, taps, factor && !backward ? factor[i - results_.begin] : 1, most_copies);
  }
  tables.table.spans = tables.spans.data();
  tables.table.size = tables.spans.size();
  tables.table.sources = sources_.size();
  tables.table.results = results_.size();
  tables.table.weights = backward ? factor : nullptr;
  tables.table.version = tables.version;
  if (with_runs) find_runs();
  tables.has_table = true;
  return tables.table;
}

Grid AxisMap::grid() const {
  const int64_t lowest = results_.begin + axis_.pad_low - axis_.extent() + 1;
  const int64_t phase = problem_.backward ? reach_.begin * axis_.stride - lowest : 0;
  return {problem_.backward, reach_.size(), results_.size(), axis_.window, axis_.stride,
          axis_.dilation,    phase};
}

}  // namespace jaxpool::cpu
