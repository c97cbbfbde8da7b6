// What the planner tells the strip kernel. Pitches count elements, of which an item has under 2^31.
#pragma once

#include "cuda/plan/spans.h"

namespace jaxpool::cuda {

constexpr int kLoadedTaps = 4;  // at once, of a row with more than kMostUnrolledTaps

struct Strips {
  struct {
    FastDivisor items;     // along the rows these are strips, and along the channels packets
    Spans taps, divisors;  // of a result; of a window, as its count
    int32_t src_pitch, dst_pitch;
  } axes[kRank];
  int32_t items, rows, strip_rows;
  int32_t column_taps;
  int32_t is_deep;  // whether a third axis is pooled
  int32_t rolls;    // whether the rows have kRolledTaps at stride 1, and the columns as many
  int32_t weighs;   // whether the sources have divisors that differ
  int32_t divides;  // whether the results have, or their one divisor has no exact reciprocal
  Scale<float> scale;
};

}  // namespace jaxpool::cuda
