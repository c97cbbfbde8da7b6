// Runs one step of a plan on a tile, by cutting it into the blocks that its kernel takes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/axis_map.h"
#include "cpu/buffer.h"
#include "cpu/plan.h"

namespace jaxpool::cpu {

// A box of elements in memory.
struct View {
  struct Side {
    int64_t extent, pitch;
  };

  char* data;
  DType dtype;
  int64_t ahead;            // the bytes to prefetch ahead of each access, or 0
  std::vector<Side> sides;  // by axis
};

// Whether results are divided by their factors. Otherwise those are reciprocals.
bool divides(const Plan& plan);

class Stage {
 public:
  Stage(const Plan& plan, size_t index, std::vector<AxisMap>& maps, Lookahead& next_tile);

  // Pools `src`, and returns where the sums are. The last stage writes them to `result`.
  const View& run(const View& src, const View& result);

 private:
  // The products of the factors of some axes, kept for as long as those stay the same.
  struct Products {
    std::vector<int> axes;  // innermost first
    std::vector<int64_t> key;
    Buffer numbers;
    const void* data = nullptr;
  };
  struct RowList {
    std::vector<int64_t> src, dst;
    std::vector<double> weights;
  };

  bool can_skip(const View& src) const;
  void lay_out_buffer(const View& src);
  void pad_buffer(int64_t rows, int64_t row_pitch);
  bool scales(int axis) const;
  const void* products(Products& products, DType type);
  void find_lanes_and_loops();
  void list_rows(int axis, const char* src, char* dst, double factor, Loop planes);
  void merge_planes(const char* src, char* dst, double factor, Loop planes);
  void run_loops(size_t count, const char* src, char* dst, double factor);

  const Plan& plan_;
  const Step& step_;
  std::vector<AxisMap>& maps_;
  const Step* padded_;  // the next step, if it takes a grid
  bool last_;
  double overall_;  // the factor that all results share

  const View *src_ = nullptr, *dst_ = nullptr;
  View output_{};
  Buffer buffer_;
  std::array<int64_t, 4> padding_{};  // the layout whose zeros the buffer holds
  Buffers scratch_;

  Block block_{};
  const Table* table_ = nullptr;
  Grid grid_{};
  std::vector<int> loops_;        // the axes outside the lanes that are not pooled, innermost first
  std::vector<int> outer_loops_;  // those of them that are not the kernel's planes
  std::vector<RowList> lists_;    // after none, one, ... of the outer pooled axes
  Products lane_products_, plane_products_;
};

}  // namespace jaxpool::cpu
