// One axis of a tile: which sources its results read, and with what factors.
#pragma once

#include "cpu/kernel.h"
#include "problem.h"

namespace jaxpool::cpu {

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

class AxisMap {
 public:
  AxisMap(const Problem& problem, const Axis& axis, Range results);

  Range results() const { return results_; }
  Range sources() const { return sources_; }

  // Tiles of one size and one phase have the same windows, as those between the borders often do.
  int64_t phase() const;

  // Empty unless the windows' divisors differ. Those of the results going forward, and of the
  // sources going backward; or their reciprocals.
  std::vector<double> factors(bool divides) const;

  // Without pitches. Points into its arguments. Going forward, `factors` may be left empty.
  Windows windows(const std::vector<double>& factors, std::vector<Span>& spans) const;

 private:
  int64_t period() const;
  Grid grid() const;

  const Problem& problem_;
  const Axis& axis_;
  Range results_, reach_, sources_;  // the reach takes in the zero padding
};

}  // namespace jaxpool::cpu
