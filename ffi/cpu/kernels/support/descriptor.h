// How a kernel describes itself to the table in table.cc.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// A block, with the figures that most kernels judge it by. They describe its innermost pooled axis.
struct Profile : Block {
  int64_t width;         // the lanes in a vector
  int64_t taps = 0;      // the most sources of a result
  double mean_taps = 0;  // the mean number of them
  double overlap = 0;    // the mean number of results that read a source
  bool is_flat = false;  // whether the results follow one another in memory

  explicit Profile(const Block& block) : Block(block), width(width_of(block)) {
    if (!along.spans) return;
    for (const Span* span = along.spans; span < along.spans + along.results; ++span) {
      taps = max(taps, span->count);
      mean_taps += static_cast<double>(span->count) / along.results;
    }
    overlap = mean_taps * along.results / max(along.sources, 1);
    is_flat = along.dst_pitch == lanes;
  }
};

struct Kernel {
  const char* name;
  // Whether it should take a block that all the rows above it in the table have declined.
  bool (*suits)(const Profile&);
  Planner* plan;
  // Optional. Whether the planner should put these axes in one step for it. Steps grow outward by
  // one axis at a time, so three axes are offered only if some kernel wanted the inner two. The row
  // must stand above the fused gather, which serves any block that this kernel then declines.
  bool (*fuses)(const StepShape&) = nullptr;
  // Optional. Whether it takes the whole problem in one step, with no prologue. Its blocks then
  // carry the prologue's work, as `source_factors` or `offsets_sources`. Its `suits` must accept
  // them all, and must stand above any other row that would.
  bool (*takes_whole)(const StepShape&) = nullptr;
};

// Hands a block to the first kernel that suits it. Kernels pass on parts of their blocks this way.
Planner plan_block;

// Kernels that compete for a block compare costs, counted in unaligned loads for each result.
constexpr double kImpossible = 1e300;

// With more windows than this on a source, kernels that share sums between the windows win.
constexpr int64_t kMostOverlap = 7;

}  // namespace jaxpool::cpu::JAXPOOL_ISA
