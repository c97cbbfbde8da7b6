// The arrays that a call reads and writes. Tiles, jobs and workers treat them all alike.
#pragma once

#include <array>
#include <vector>

#include "cpu/kernel.h"
#include "problem.h"

namespace jaxpool::cpu {

struct Array {
  DType dtype;
  bool follows_results;  // whether it is indexed like the results, or else like the sources
  std::vector<int64_t>
      pitches;  // one for each axis, and 0 along the axes that it is broadcast over
};

// Lists the arrays by the numbers of their buffers: the operand, the result, and any others.
std::vector<Array> arrays_of(const Problem& problem, DType result_type);

// Where each of those arrays starts, in one call.
using Addresses = std::array<const void*, kMostArrays>;

}  // namespace jaxpool::cpu
