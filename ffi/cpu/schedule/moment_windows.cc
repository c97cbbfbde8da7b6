#include "cpu/schedule/moment_windows.h"

#include <algorithm>
#include <numeric>

namespace jaxpool::cpu {
namespace {

int64_t start_of(const Axis& axis, int64_t window) { return window * axis.stride - axis.pad_low; }

// The taps of a window that lie on these positions.
Range taps_on(const Axis& axis, int64_t window, Range positions) {
  const auto before = [&](int64_t position) {
    const int64_t distance = std::max<int64_t>(position - start_of(axis, window), 0);
    return std::min(ceil_div(distance, axis.dilation), axis.window);
  };
  return {before(positions.begin), std::max(before(positions.begin), before(positions.end))};
}

Range counted_positions(const Axis& axis) { return {axis.count_begin, axis.count_end}; }

double weight_of(const Axis& axis, Range taps) {
  if (taps.size() <= 0) return 0;
  return axis.taper ? axis.taper->sum(taps.begin, taps.end) : taps.size();
}

// The taps that are not 0, in order, kept for the kernel.
struct UsedTaps {
  std::vector<int64_t> indices;
  std::vector<double> weights;
  const int64_t* offsets;
  const char* kept_weights;

  UsedTaps(const Axis& axis, int64_t pitch, bool in_float64, Program& program) {
    std::vector<int64_t> distances;
    for (int64_t j = 0; j < axis.window; ++j) {
      const double weight = axis.taper ? axis.taper->taps()[j] : 1;
      if (weight == 0) continue;
      indices.push_back(j), weights.push_back(weight),
          distances.push_back(j * axis.dilation * pitch);
    }
    offsets = keep(distances, program);
    const void* narrow =
        in_float64 ? nullptr : keep(std::vector<float>(weights.begin(), weights.end()), program);
    kept_weights = static_cast<const char*>(in_float64 ? keep(weights, program) : narrow);
  }

  int64_t before(int64_t tap) const {
    return std::lower_bound(indices.begin(), indices.end(), tap) - indices.begin();
  }
};

}  // namespace

double effective_taps(const Axis& axis, int64_t window) {
  const Range counted = taps_on(axis, window, counted_positions(axis));
  if (!axis.taper) return counted.size();
  const double *const first = axis.taper->taps().data() + counted.begin, *const end =
                                                                             first + counted.size();
  const double sum = std::accumulate(first, end, 0.0);
  return sum * sum / std::inner_product(first, end, first, 0.0);
}

int64_t MomentAxis::cell_at(int64_t position) const {
  const Borders borders{axis};
  return has_borders(axis) ? borders.cell_at(position + borders.low) : position;
}

Range MomentAxis::interior() const {
  const Range in_place = is_padded ? counted_positions(axis) : Range{0, axis.data_end};
  const int64_t before = std::max<int64_t>(in_place.begin + axis.pad_low, 0);
  const int64_t room = in_place.end + axis.pad_low - axis.extent();
  return {std::max(results.begin, ceil_div(before, axis.stride)),
          std::min(results.end, room < 0 ? 0 : room / axis.stride + 1)};
}

int64_t MomentAxis::list_stretches(bool in_float64, bool is_interior, MomentStep& step,
                                   Program& program) const {
  const Range readable =
      is_padded || has_borders(axis) ? counted_positions(axis) : Range{0, axis.data_end};
  const Range inner = interior();
  const UsedTaps used(axis, src_pitch, in_float64, program);
  std::vector<MomentStretch> stretches;
  for (int64_t i = results.begin; i < results.end; ++i) {
    if ((i >= inner.begin && i < inner.end) != is_interior) continue;
    if (is_interior && !stretches.empty()) {
      ++stretches.back().repeats.count;
      continue;
    }
    const Range counted = taps_on(axis, i, counted_positions(axis)),
                read = taps_on(axis, i, readable);
    const int64_t first = used.before(read.begin), count = used.before(read.end) - first;
    const double* const weights = used.weights.data() + first;
    MomentStretch s{
        (start_of(axis, i) - first_source) * src_pitch,
        (i - results.begin) * dst_pitch,
        lanes,
        {1, axis.stride * src_pitch, dst_pitch},
        count,
        used.offsets + first,
        used.kept_weights + first * (in_float64 ? sizeof(double) : sizeof(float)),
        -1,
        weight_of(axis, {counted.begin, read.begin}) + weight_of(axis, {read.end, counted.end}),
        divisor_of(axis, i),
        effective_taps(axis, i)};
    // The heaviest source is the best pivot, and the padding may be heavier than any.
    const double* const heaviest = std::max_element(weights, weights + count);
    if (count && *heaviest >= s.zeros) s.pivot = heaviest - weights;
    if (!is_interior && !is_padded && has_borders(axis)) {
      std::vector<int64_t> offsets;
      for (int64_t j = first; j < first + count; ++j) {
        const int64_t position = start_of(axis, i) + used.indices[j] * axis.dilation;
        offsets.push_back((cell_at(position) - first_source) * src_pitch);
      }
      s.src = 0, s.offsets = keep(offsets, program);
    }
    stretches.push_back(s);
  }
  // Results whose lanes follow one another are one long result.
  for (MomentStretch& s : stretches) {
    if (s.repeats.src_pitch == lanes && dst_pitch == lanes)
      s.lanes *= s.repeats.count, s.repeats.count = 1;
  }
  step.stretches = keep(stretches, program), step.stretch_count = stretches.size();
  return stretches.empty() ? 0 : stretches[0].lanes;
}

int64_t MomentAxis::list_groups(Range part, MomentStep& step, Program& program) const {
  const Range readable = has_borders(axis) ? counted_positions(axis) : Range{0, axis.data_end};
  // The positions of a window's first and last sources.
  const auto ends_of = [&](int64_t i) {
    const Range taps = taps_on(axis, i, readable);
    return Range{start_of(axis, i) + taps.begin * axis.dilation,
                 start_of(axis, i) + (taps.end - 1) * axis.dilation};
  };
  int64_t origin = first_source;
  if (has_borders(axis)) {
    std::vector<int64_t> map;
    origin = start_of(axis, part.begin);
    const int64_t end = std::min(start_of(axis, part.end - 1) + axis.extent(), axis.count_end);
    for (int64_t p = origin; p < end; ++p) map.push_back(cell_at(p) - first_source);
    step.map = keep(map, program);
  }
  std::vector<MomentGroup> groups;
  std::vector<MomentSpan> spans;
  const int64_t classes = axis.window_step;
  int64_t most = 1;
  for (int64_t c = 0; c < std::min(classes, part.size()); ++c) {
    for (int64_t i = part.begin + c; i < part.end;) {
      const int64_t pivot = ends_of(i).end;
      MomentGroup group{pivot - origin, (i - results.begin) * dst_pitch, 0};
      for (; i < part.end && ends_of(i).begin <= pivot && ends_of(i).size() >= 0; i += classes) {
        const Range ends = ends_of(i);
        const int64_t below = (pivot - ends.begin) / axis.dilation,
                      above = (ends.end - pivot) / axis.dilation + 1;
        const double counted = axis.divisor(i);
        spans.push_back({below, above, counted - below - above, 1 / counted});
        ++group.results;
      }
      if (!group.results) {
        const double counted = axis.divisor(i);
        spans.push_back({0, 0, counted, 1 / counted}), i += classes;
      }
      groups.push_back(group), most = std::max(most, group.results);
    }
  }
  step.groups = keep(groups, program), step.spans = keep(spans, program);
  step.group_count = groups.size(), step.lanes = lanes, step.step = axis.dilation;
  step.src_pitch = src_pitch, step.dst_pitch = classes * dst_pitch;
  return most;
}

}  // namespace jaxpool::cpu
