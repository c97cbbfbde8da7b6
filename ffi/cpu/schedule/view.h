// Where the elements of a tile lie, before and after each step.
#pragma once

#include <algorithm>

#include "cpu/plan/plan.h"

namespace jaxpool::cpu {

// A box of elements in a buffer.
struct View {
  Place place;
  DType dtype;
  std::vector<int64_t> extents, pitches;
  int64_t slack = 0;  // the elements after it that can be read

  int64_t readable() const {
    int64_t last = 0;
    for (size_t d = 0; d < extents.size(); ++d) last += (extents[d] - 1) * pitches[d];
    return last + 1 + slack;
  }
  View part(int d, int64_t first, int64_t count) const {
    const int64_t skipped = count ? first * pitches[d] : 0;
    View part = *this;
    part.extents[d] = count, part.place.bytes += skipped * size_of(dtype);
    part.slack += readable() - skipped - part.readable();
    return part;
  }
  bool empty() const { return std::count(extents.begin(), extents.end(), 0); }
};

inline std::vector<int64_t> pitches_of(const std::vector<int64_t>& extents) {
  std::vector<int64_t> pitches(extents.size(), 1);
  for (size_t d = extents.size() - 1; d > 0; --d) pitches[d - 1] = pitches[d] * extents[d];
  return pitches;
}

// Where each element of the listed axes starts, with the first of them innermost.
inline std::vector<int64_t> starts_of(const std::vector<int>& axes,
                                      const std::vector<int64_t>& extents,
                                      const std::vector<int64_t>& pitches) {
  std::vector<int64_t> starts{0};
  for (const int d : axes) {
    const int64_t count = starts.size() * extents[d];
    for (int64_t i = 0; static_cast<int64_t>(starts.size()) < count; ++i)
      starts.push_back(starts[i] + pitches[d]);
    starts.resize(count);
  }
  return starts;
}

// Room for sums.
inline View in_buffer(int64_t buffer, std::vector<int64_t> extents, const Plan& plan,
                      Program& program) {
  View view{{}, sum_type(plan.problem.dtype), extents, pitches_of(extents), plan.width};
  const int64_t elements = extents[0] * view.pitches[0] + view.slack;
  view.place = program.reserve(kFirstScratch + buffer, elements * size_of(view.dtype));
  return view;
}

}  // namespace jaxpool::cpu
