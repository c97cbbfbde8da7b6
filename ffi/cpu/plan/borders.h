// Axes whose padding repeats their cells. Such a border is shorter than its axis, so but for "edge"
// it repeats each cell at most once. A "position" is a place on the padded axis.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "problem.h"

namespace jaxpool::cpu {

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Positions count from the start of the low border.
struct Borders {
  const Axis& axis;
  int64_t low = has_borders(axis) ? std::max<int64_t>(axis.pad_low, 0) : 0;
  int64_t high = has_borders(axis) ? std::max<int64_t>(axis.count_end - axis.size, 0) : 0;

  // The same windows over the padded axis, as if the borders were written out.
  Axis written_out() const;

  // The cell that a position repeats.
  int64_t cell_at(int64_t position) const;

  // The positions that repeat `cells`: in the low border, their own, and in the high border.
  std::array<Range, 3> positions_of(Range cells) const;

  // The results that the borders have no part in. Its size may be negative.
  Range interior(bool backward) const;

  // The pooling that is the transpose of this one, if any: it must keep the size, and wrap around
  // or be centred. That of "reflect" also doubles its end sources, and halves its end results.
  std::optional<Axis> transposed() const;

  // Whether listing the sources of a result costs too much, or would drop their taps. If so, the
  // ends of the axis are pooled apart from its interior (see schedule/long_borders.h).
  bool are_long() const;
};

}  // namespace jaxpool::cpu
