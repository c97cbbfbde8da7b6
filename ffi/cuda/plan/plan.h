// Chooses a CUDA kernel and its arguments. This is plain C++, so it is tested without a GPU.
#pragma once

#include <cstdint>

#include "cuda/plan/strips.h"
#include "cuda/plan/tile.h"
#include "problem.h"

namespace jaxpool::cuda {

enum class Kernel { kStrips, kTileOfFloats, kTileOfDoubles, kAnyRank };

constexpr int kMostAxes = 32;  // as many as a kernel's parameters can hold

// Plans are the same for every GPU. Tests vary these, so that small arrays get all kinds of tiles.
struct Device {
  int shared_bytes = 48 << 10;  // that a block gets unasked
  int busy_blocks = 264;        // two for each multiprocessor of a large GPU
};

struct AnyRank {
  Axis axes[kMostAxes];
  int rank, backward;
  int group, shared_axis;  // so many threads share the taps of each result, along this axis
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
  // Whether it does a bounded amount of work for each element. If not, XLA's own code is better.
  bool is_efficient;
};

// `aligned` says whether both buffers start at multiples of 16 bytes. The result is not empty.
Plan make_plan(Problem problem, bool aligned, Device device = {});

}  // namespace jaxpool::cuda
