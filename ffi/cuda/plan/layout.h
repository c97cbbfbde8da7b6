// Arranges the buffers of a tile of a given shape in shared memory, and estimates its cost.
#pragma once

#include <array>
#include <vector>

#include "cuda/plan/tile.h"
#include "problem.h"

namespace jaxpool::cuda {

using Sizes = std::array<int64_t, kRank>;

constexpr double kBlockCost = 300 * kThreads;  // instructions that do not depend on a tile's size

// The instructions that an item spends on its indices, before its first trip.
constexpr double kItemCost = 90;

// One buffer in shared memory, measured in elements. The pitches of the operand's and the result's
// boxes equal their arrays' modulo a packet, so that transfers can move whole packets.
struct Box {
  Sizes extents, pitches;
  int run_axis;         // the innermost axis that the tile cuts, or 0 if it cuts none
  bool starts_packets;  // whether every run is known to start on a packet boundary
  int element_bytes;
  bool is_of_cells;  // whether its inner axes are laid out like the cells, or like the windows
  int axis;          // the axis that the pass from this box to the next one sums
  double elements;   // including gaps
};

// The PassKind that sums axis d, or the number of taps if the pass is unrolled.
int pass_kind_of(const Problem& problem, int d, int sum_bytes);

class Layout {
 public:
  // Starts with a tile of one result. The problem must have kRank axes, and outlive the layout.
  Layout(const Problem& problem, bool aligned, int sum_bytes);
  Layout with_extent(int d, int64_t results) const;

  const Problem& problem() const { return *problem_; }
  const Sizes& results() const { return results_; }
  const Sizes& sources() const { return sources_; }
  int sum_bytes() const { return sum_bytes_; }
  bool is_uniform() const;  // whether all windows have the same divisor

  // The boxes in the order of their use. They alternate between the two ends of shared memory,
  // since only two are live at a time.
  const std::vector<Box>& boxes() const { return boxes_; }
  int64_t offset(size_t box) const;
  int64_t table_size() const;  // entries in the table of divisors

  // Whether a rolling 3x3 pass sums both the rows and the columns.
  bool is_rolling() const { return is_rolling_; }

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
  bool aligned_, is_rolling_;
  int sum_bytes_;
  Sizes results_, sources_;
  Box larger_;  // the operand's box or the result's, whichever has more elements
  std::vector<Box> boxes_;
  double bytes_;
};

}  // namespace jaxpool::cuda
