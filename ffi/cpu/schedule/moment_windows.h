// Lists the windows of one axis of a tile, as the kernels for local moments take them.
#pragma once

#include "cpu/moments.h"
#include "cpu/plan/borders.h"

namespace jaxpool::cpu {

// The square of the sum of the window's counted taps, over the sum of their squares.
double effective_taps(const Axis& axis, int64_t window);

// A "position" here counts from the axis's first cell, so those in the low padding are negative.
struct MomentAxis {
  const Axis& axis;
  Range results;
  int64_t first_source;  // the position that lies at index 0 of the sources
  bool is_padded;        // whether the sources also hold the padding that counts
  int64_t src_pitch, dst_pitch, lanes;

  // The cell that a position in a border repeats, or else that position.
  int64_t cell_at(int64_t position) const;

  // Sets the step's stretches: the one of the windows that meet no padding if `is_interior`, and
  // else one for each other window. Returns their lanes.
  int64_t list_stretches(bool in_float64, bool is_interior, MomentStep& step,
                         Program& program) const;

  // The results whose windows meet no padding. Its size may be negative.
  Range interior() const;

  // Sets the step's groups and spans, for a part of the results. Returns the most results that any
  // group has.
  int64_t list_groups(Range part, MomentStep& step, Program& program) const;
};

template <class T>
const T* keep(const std::vector<T>& items, Program& program) {
  return static_cast<const T*>(program.keep(items.data(), items.size() * sizeof(T)));
}

}  // namespace jaxpool::cpu
