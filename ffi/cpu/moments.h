// What local variances and covariances add to kernel.h. Like that header, it holds only plain data.
//
// A call has one or two "inputs". Their "moments" are the mean of each, then the variance of each,
// and then for two their covariance. The moments after the means are the "spreads".
#pragma once

#include "cpu/kernel.h"

namespace jaxpool::cpu {

constexpr int kMostMoments = 5;

// Where the contiguous rows of a tile start, in the arrays that a kernel reads and in those that it
// writes.
struct Rows {
  const int64_t *src, *dst;
  int64_t count;
};

// Results whose windows are alike. Each takes its sums about a pivot, which is one of its own
// cells.
struct MomentStretch {
  int64_t src, dst, lanes;
  Loop repeats;
  int64_t taps;
  const int64_t* offsets;  // of each tap, from `src`
  const void* weights;     // of each tap, in the type that the kernel sums in
  int64_t pivot;           // the tap that is the pivot, or -1 to take the sums about 0
  double zeros, total;     // the weight of the zero padding that counts, and that of all the taps
  double effective_taps;
};

// Windows of one residue class that all hold the position `pivot`. `results` is 0 for a single
// window that holds only padding.
struct MomentGroup {
  int64_t pivot, dst, results;
};
// How many sources a window has below its pivot and from it on, and how many zeros it counts.
struct MomentSpan {
  int64_t below, above;
  double zeros, share;  // `share` is 1 over all that it counts
};

// Pools the moments along one axis. A first step reads only the inputs, which are their own means.
struct MomentStep {
  Place src[kMostMoments], dst[kMostMoments];
  Rows rows;
  // The last step corrects the spreads for `ddof`. A window's effective number of taps is that
  // along this axis, times its row's. This lists those of the rows, or is null if there is no
  // correction.
  const double* effective_taps;
  double ddof;
  int64_t src_gap, dst_gap;  // between the lanes of a vector, if the kernel is `in_pieces`
  // For the kernel that sums each window by itself.
  const MomentStretch* stretches;
  int64_t stretch_count;
  // For the kernel that scans long boxes.
  const MomentGroup* groups;
  const MomentSpan* spans;
  const int64_t* map;  // where each position lies among the sources, or null
  int64_t group_count, lanes, step, src_pitch, dst_pitch;
  Place lower;  // holds the sums below the pivot for each window of a group
};
constexpr int64_t kMomentStripVectors = 2;  // no kernel sums more vectors side by side

// Writes padding beside each row of some arrays. Element to[i] becomes a copy of element from[i],
// or 0 if that is kNoSource.
struct RowEnds {
  static constexpr int64_t kNoSource = INT64_MIN;
  Place arrays[kMostMoments];
  int64_t array_count;
  Rows rows;
  const int64_t *from, *to;
  int64_t count;
};

// The elementwise work on either side of the transposed poolings of a gradient. Each row of `dst`
// becomes `scale` times the sum of `base` and of up to two products. A product is 0 where its
// `change` is, even beside a NaN.
struct GradientTerms {
  Place dst, base;
  struct Product {
    Place value, change;
    double factor;
  } products[2];
  double scale;
  int64_t has_base, lanes;
  // Where the rows start in `dst`, in the values, and in `base` and the changes.
  const int64_t *dst_rows, *value_rows, *change_rows;
  int64_t row_count;
};

// Chooses the running half that takes one of those structs as its arguments.
struct MomentKernel {
  enum Kind { kDirect, kScan, kRowEnds, kGradientTerms } kind;
  DType dtype;     // float32 or float64
  int inputs = 1;  // or for `GradientTerms`, its products
  bool reads_spreads = false, sums_in_float64 = false;
  int64_t lanes = 1;  // the fewest that it will be given
  bool is_box = false;
  // With few lanes, those of a vector lie apart: in several results, or in several pieces of a row.
  bool in_pieces = false;
};

}  // namespace jaxpool::cpu
