// Chooses a CUDA kernel and its arguments. This is plain C++, so it is tested without a GPU.
#pragma once

#include <cstdint>

#include "cuda/plan/strips.h"
#include "cuda/plan/tile.h"
#include "problem.h"

namespace jaxpool::cuda {

enum class Kernel { kStrips, kTileOfFloats, kTileOfDoubles, kAnyRank };

constexpr int kMostAxes = 32;  // as many as a kernel's parameters can hold

// The planner's model of a GPU. Real calls always use the defaults. Tests vary them, so that small
// arrays get all kinds of tiles.
struct Device {
  int shared_bytes = 48 << 10;  // the most that a block gets without opting in
  int busy_blocks = 264;        // enough to fill a large GPU: two for each multiprocessor
};

struct AnyRank {
  BasicAxis<int64_t> axes[kMostAxes];
  int rank, backward;
  // `group` threads compute each result, and divide its taps along split_axis among them.
  int group, split_axis;
  double divisor;
  int64_t results;
};

struct Plan {
  Kernel kernel;
  DType dtype;
  Strips strips;
  Tile tile;
  AnyRank any_rank;
  int64_t grid;
  int shared_bytes;
  // Whether the kernel does a bounded amount of work for each element. If not, XLA's code is
  // better.
  bool is_efficient;
};

// `aligned` says whether both buffers start at multiples of 16 bytes. The result array must not be
// empty.
Plan make_plan(Problem problem, bool aligned, Device device = {});

}  // namespace jaxpool::cuda
