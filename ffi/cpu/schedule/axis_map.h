// One axis of a tile: which sources its results read, and with what factors.
#pragma once

#include "cpu/kernel.h"
#include "cpu/plan/borders.h"

namespace jaxpool::cpu {

// What `Windows` point to.
struct Tables {
  std::vector<Span> spans;
  std::vector<int64_t> map;
  std::vector<double> weights;
  std::vector<std::vector<Tap>> taps;  // by phase
  std::vector<Phase> phases;
};

class AxisMap {
 public:
  AxisMap(const Problem& problem, const Axis& axis, Range results);

  Range results() const { return results_; }
  Range sources() const { return sources_; }

  // The results of the whole axis that its borders have no part in. Its size may be negative.
  Range interior() const;

  // Whether the borders are added to their cells, as in a gradient that is not itself a pooling.
  bool adds_borders_to_cells() const { return meets_border_ && backward_; }

  // Whether a border that repeats cells has a part in the results.
  bool meets_border() const { return meets_border_; }

  // Tiles of one size and one phase have the same windows, as those between the borders often do.
  int64_t phase() const;

  // The windows' divisors, or else their reciprocals. The windows are the results going forward,
  // and the sources going backward. It is empty if all windows have the same divisor.
  std::vector<double> factors(bool divides) const;

  // The windows, without their pitches. They point into both arguments. Going forward, `factors`
  // may be left empty.
  Windows windows(const std::vector<double>& factors, Tables& tables) const;

  // Windows that add up the positions of each cell, which lie as `Borders::positions_of` lists
  // them.
  Windows positions_to_cells(Tables& tables) const;

 private:
  AxisMap(const Problem& problem, const Axis& axis, Range results, bool backward);
  int64_t period() const;
  Grid grid() const;
  Areas areas() const;
  Windows listed(const Tables& tables) const;
  const Phase* phases(Tables& tables) const;
  void list_areas(Tables& tables) const;
  void list_readers(const std::vector<double>& factors, Tables& tables) const;

  const Problem* problem_;
  Axis axis_;
  bool backward_;             // false for a gradient that `Borders::transposed` makes a pooling
  bool halves_ends_ = false;  // true for such a gradient of "reflect"
  Range results_, reach_, sources_;  // the reach is the sources and the padding they meet
  bool meets_border_ = false;
};

}  // namespace jaxpool::cpu
