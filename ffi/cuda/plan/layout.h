// Where a tile of a given shape lies in shared memory, from pass to pass, and roughly what it
// costs.
#pragma once

#include <array>
#include <vector>

#include "cuda/plan/tile.h"
#include "problem.h"

namespace jaxpool::cuda {

using Sizes = std::array<int64_t, kRank>;

constexpr double kBlockCost = 300 * kThreads;  // instructions that do not depend on a tile's size

constexpr double kItemCost = 90;  // before its first trip

// A buffer. Those of the operand and the result follow their arrays' pitches modulo a packet.
struct Box {
  Sizes extents, pitches;
  int run_axis;         // the axes after it are whole
  bool starts_packets;  // whether every run is known to
  int element_bytes;
  bool is_of_cells;  // laid out like them along its inner axes, or else like the windows
  int axis;          // that is summed on the way to the next box
  double elements;
};

int kind_of(const Problem& problem, int d, int sum_bytes);

class Layout {
 public:
  // Tiles of one result. The problem has kRank axes.
  Layout(const Problem& problem, bool aligned, int sum_bytes);
  Layout with(int d, int64_t results) const;

  const Problem& problem() const { return *problem_; }
  const Sizes& results() const { return results_; }
  const Sizes& sources() const { return sources_; }
  int sum_bytes() const { return sum_bytes_; }
  bool is_uniform() const;

  // In the order of their use. Each lies at the other end of shared memory from the one before.
  const std::vector<Box>& boxes() const { return boxes_; }
  int64_t offset(size_t box) const;
  int64_t table_size() const;

  // Whether one pass sums both the rows and the columns.
  bool rolls() const { return rolls_; }

  // Whether the pass along axis d can take a packet at a time.
  bool is_vector(int d) const;

  double tiles() const;
  double bytes() const { return bytes_; }
  double cost() const;  // in instructions, of all tiles

 private:
  void arrange();
  Box box_of_array(bool of_cells) const;
  double bytes_of(const Box& box) const;
  double header_bytes() const;

  const Problem* problem_;
  bool aligned_, rolls_;
  int sum_bytes_;
  Sizes results_, sources_;
  Box larger_;  // of the operand's and the result's
  std::vector<Box> boxes_;
  double bytes_;
};

}  // namespace jaxpool::cuda
