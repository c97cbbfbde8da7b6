// What a weighted mean adds to kernel.h. Like that header, it holds only plain data.
#pragma once

#include "cpu/kernel.h"

namespace jaxpool::cpu {

// The extra arrays of a weighted mean, all in the type of the sums. Going forward, the operand's
// factors are the weights, and the result's are their totals. Going backward, the two change
// places.
enum : int64_t {
  kOperandFactors = kFirstExtraArray,
  kResultFactors,
  kFill,         // one number, for the windows whose total is 0
  kFactorScale,  // one power of two, by which both kinds of factor are multiplied
  kWeightedArrays
};
static_assert(int64_t{kWeightedArrays} <= kMostArrays);

// A copy that multiplies by factors, or divides by them. A factor of 0 gives 0 whatever it meets,
// but a total of 0 gives its mean the fill value.
struct Weighing {
  Place src, dst;
  DType src_type, dst_type;
  int64_t factors;  // their buffer
  bool divides;
  int64_t cells, lanes;  // the shape of a contiguous row, in which a cell's lanes share a factor
  const struct RowStart {
    int64_t src, dst, factor;
  }* rows;
  int64_t row_count;
};

}  // namespace jaxpool::cpu
