// One axis of the current tile: which sources its results read, and with what factors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/kernel.h"
#include "problem.h"

namespace jaxpool::cpu {

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

class AxisMap {
 public:
  // If `divides`, factors are divisors, and else their reciprocals.
  AxisMap(const Problem& problem, const Axis& axis, bool divides, bool is_grid);

  void move_to(Range results);

  Range results() const { return results_; }
  Range sources() const { return sources_; }
  Range reach() const { return reach_; }  // the sources, and the zero padding around them

  // Changes whenever the tables do. Tiles in the interior of an axis share theirs.
  int64_t version() const { return kept_[current_].version; }

  // Whether the windows' divisors differ. If not, they are left to the overall factor.
  bool varies() const { return varies_; }

  // For an axis that varies: of the tile's results going forward, and of its sources going
  // backward.
  const double* factors();

  // If `scaled`, the spans carry the results' factors. None has over `most_copies`.
  const Table& table(bool scaled, int64_t most_copies, bool with_runs);

  Grid grid() const;

 private:
  // What the tiles of one place along the axis share, or all those of its interior.
  struct Tables {
    Range results{};
    bool interior = false, has_factors = false, has_table = false;
    int64_t version = 0;
    std::vector<double> factors;
    std::vector<Span> spans;
    std::vector<Run> runs;
    Table table{};
  };

  Range reach_of(Range results) const;
  bool is_interior() const;
  void add_span(int64_t result, int64_t copies, Taps<int64_t> taps, double factor, int64_t most);
  int64_t repeats(size_t span, size_t cycle) const;
  void find_runs();

  const Problem& problem_;
  const Axis& axis_;
  bool divides_, is_grid_, varies_;
  Range results_{}, sources_{}, reach_{};
  std::array<Tables, 3> kept_;  // enough for both ends and the interior
  int current_ = 0;
  int64_t versions_ = 0;
  std::vector<char> in_run_;  // by span
};

}  // namespace jaxpool::cpu
