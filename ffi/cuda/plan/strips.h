// The arguments of the strip kernel. A strip is a few consecutive rows of results, one packet wide,
// and each thread computes one. Pitches count elements. They fit 32 bits because the planner
// requires fewer than 2^31 elements for each index of the outer axis.
#pragma once

#include "cuda/plan/spans.h"

namespace jaxpool::cuda {

// A window wider than kMostUnrolledTaps is loaded in batches of this many taps.
constexpr int kTapsLoadedAtOnce = 4;

struct Strips {
  struct {
    // Threads along this axis: one for each strip of rows, packet of channels, or other result.
    FastDivisor items;
    // See taps_of() and divisors_of().
    Spans taps, divisors;
    int32_t src_pitch, dst_pitch;
  } axes[kRank];
  int32_t items, rows, strip_rows;  // threads in all; rows of results; rows in a strip
  int32_t column_taps;              // the most that any result has
  int32_t pools_depth;              // whether the depth axis is pooled
  // Whether windows are 3x3 with a row stride of 1, and row sums stay in registers for reuse.
  int32_t is_rolling;
  // Whether each source is divided by its own divisor, as going backward when divisors differ.
  int32_t divides_sources;
  // Whether each sum is divided by its divisor, rather than multiplied by scale.reciprocal.
  int32_t divides_results;
  Scale<float> scale;
};

}  // namespace jaxpool::cuda
