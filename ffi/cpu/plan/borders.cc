#include "cpu/plan/borders.h"

namespace jaxpool::cpu {

// A cell is then read by at most three times as many windows, which is still a short list.
constexpr int64_t kMostListedTaps = 8;

Axis Borders::written_out() const {
  Axis flat = axis;
  flat.mode = Mode::kPlain;
  flat.size += low + high, flat.pad_low -= low, flat.count_begin += low, flat.count_end += low;
  flat.data_end = flat.count_end;
  return flat;
}

int64_t Borders::cell_at(int64_t position) const {
  const int64_t cell = position - low, nearest = std::clamp<int64_t>(cell, 0, axis.size - 1);
  if (cell == nearest || axis.mode == Mode::kEdge) return nearest;
  const int64_t inward = cell < 0 ? 1 : -1;
  if (axis.mode == Mode::kWrap) return cell + inward * axis.size;
  return 2 * nearest - cell - (axis.mode == Mode::kSymmetric) * inward;
}

std::array<Range, 3> Borders::positions_of(Range cells) const {
  const int64_t n = axis.size, a = cells.begin, b = cells.end, gap = axis.mode == Mode::kReflect;
  Range before{gap - b, gap - a}, after{2 * n - gap - b, 2 * n - gap - a};
  if (axis.mode == Mode::kWrap) before = {a - n, b - n}, after = {a + n, b + n};
  if (axis.mode == Mode::kEdge) before = {a == 0 ? -low : 0, 0}, after = {n, b == n ? n + high : n};
  const auto within = [&](Range range, int64_t begin, int64_t end) {
    return Range{low + std::clamp(range.begin, begin, end),
                 low + std::clamp(range.end, begin, end)};
  };
  return {within(before, -low, 0), within(cells, 0, n), within(after, n, n + high)};
}

Range Borders::interior(bool backward) const {
  if (!backward) {
    const int64_t room = axis.size + axis.pad_low - axis.extent();
    return {ceil_div(low, axis.stride), !high      ? axis.windows
                                        : room < 0 ? 0
                                                   : room / axis.stride + 1};
  }
  if (axis.mode == Mode::kWrap) return {high, axis.size - low};
  return {low ? cell_at(0) + 1 : 0, high ? cell_at(low + axis.size + high - 1) : axis.size};
}

std::optional<Axis> Borders::transposed() const {
  if (!has_borders(axis) || axis.mode == Mode::kEdge || axis.stride != 1 || axis.pad_low != low ||
      axis.count_end != axis.size + high || axis.windows != axis.size ||
      low + high != axis.extent() - 1 || (axis.mode != Mode::kWrap && low != high) ||
      (axis.taper && !axis.taper->is_symmetric()))
    return {};
  Axis mirror = axis;
  mirror.pad_low = high, mirror.count_begin = -high, mirror.count_end = axis.size + low;
  return mirror;
}

bool Borders::are_long() const {
  return has_borders(axis) && (axis.taper || std::max({axis.window, low, high}) > kMostListedTaps);
}

}  // namespace jaxpool::cpu
