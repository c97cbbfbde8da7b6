// What area resizing asks of a plan: a constant 8-bit image stays exact, and planning stays cheap.
#pragma once

#include <algorithm>
#include <numeric>

#include "cpu/kernel.h"
#include "problem.h"

namespace jaxpool::cpu {

// Up to this divisor, a sum of 8-bit numbers times whole overlaps is exact in float32.
constexpr int64_t kMostExactDivisor = 1 << 16;
// Overlaps that recur only after more results than this are listed only for a short axis.
constexpr int64_t kLongestListedPeriod = 1 << 10;

// Whether each step finishes the means of its own axes, as their joint sums would not be exact.
inline bool divides_in_each_step(const Problem& problem) {
  const auto is_averaged = [](const Axis& axis) { return axis.averaged; };
  return problem.by_area && !problem.backward && uniform_divisor(problem) > kMostExactDivisor &&
         std::all_of(problem.axes.begin(), problem.axes.end(), is_averaged);
}

// Whether the axis is left to the kernel that works out the overlaps as it goes.
inline bool has_unlisted_overlaps(const Axis& axis) {
  if (axis.mode != Mode::kArea) return false;
  const int64_t longer = std::max(axis.size, axis.windows);
  return longer > kMostExactDivisor &&
         longer / std::gcd(axis.size, axis.windows) > kLongestListedPeriod;
}

}  // namespace jaxpool::cpu
