// The weights of the taps of a tapered window.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace jaxpool {

class Taper {
 public:
  explicit Taper(std::vector<double> taps) : taps_(std::move(taps)), totals_(taps_.size() + 1) {
    for (size_t j = 0, from = taps_.size(); from > 0; ++j, --from) {
      totals_[j + 1].before = totals_[j].before + taps_[j];
      totals_[j + 1].size_before = totals_[j].size_before + std::abs(taps_[j]);
      totals_[from - 1].after = totals_[from].after + taps_[from - 1];
      totals_[from - 1].size_after = totals_[from].size_after + std::abs(taps_[from - 1]);
    }
  }

  const std::vector<double>& taps() const { return taps_; }
  bool is_symmetric() const { return std::equal(taps_.begin(), taps_.end(), taps_.rbegin()); }

  // Whether float32 holds every tap, so that a sum could be exact.
  bool is_exact() const {
    return std::all_of(taps_.begin(), taps_.end(), [](double tap) { return float(tap) == tap; });
  }

  // The sum of the taps [first, end), as a difference of two running totals. Those start from the
  // end whose skipped taps are the smaller, so that a far tail is not lost beside the centre.
  double sum(int64_t first, int64_t end) const {
    const Totals &a = totals_[first], &b = totals_[end];
    return a.size_before <= b.size_after ? b.before - a.before : a.after - b.after;
  }

 private:
  // The sums of the taps before an index and from it on, and the sums of their magnitudes.
  struct Totals {
    double before, after, size_before, size_after;
  };
  std::vector<double> taps_;
  std::vector<Totals> totals_;
};

}  // namespace jaxpool
