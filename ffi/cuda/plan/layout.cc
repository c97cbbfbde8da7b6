#include "cuda/plan/layout.h"

#include <algorithm>
#include <cmath>

#include "cuda/plan/axes.h"

namespace jaxpool::cuda {
namespace {

// With more windows than this on a cell, a scan that shares their sums is cheaper than a loop.
constexpr int64_t kMostOverlap = 5;
// With more taps than this, the general scan takes fewer instructions.
constexpr int64_t kMostRegisterScanTaps = 16;
// A tile with all the results of an axis also loads its unread sources, up to this fraction of the
// axis, because that costs less than splitting the tile into more runs.
constexpr double kMostUnread = 0.25;

// Costs in instructions: kRunCost for each run, and the others for each element. A run has its own
// cost because it wastes parts of memory sectors and pages at its ends.
constexpr double kTransferCost = 4, kRunCost = 100, kScanCost = 18, kDivideCost = 12;

double whole_packets(double bytes) { return std::ceil(bytes / kPacketBytes) * kPacketBytes; }

}  // namespace

int pass_kind_of(const Problem& problem, int d, int sum_bytes) {
  const Axis& axis = problem.axes[d];
  const int64_t taps = most_taps(axis, problem.backward);
  if (!has_spans(axis, problem.backward)) return kLoop;
  if (taps <= kMostUnrolledTaps) return taps;
  const bool scans =
      !axis.adaptive() && most_taps(axis, true) > kMostOverlap && axis.window <= 2 * axis.size;
  if (scans && sum_bytes == 4 && axis.stride == 1 && axis.window >= kRegisterScanResults &&
      axis.window <= kMostRegisterScanTaps)
    return kRegisterScan;
  return !scans ? kLoop : axis.stride == 1 ? kScan : kStridedScan;
}

Layout::Layout(const Problem& problem, bool aligned, int sum_bytes)
    : problem_(&problem), aligned_(aligned), sum_bytes_(sum_bytes) {
  const Axis& row = problem.axes[kRow];
  is_rolling_ = sum_bytes == 4 && !is_vector(kColumn) && row.window == kRollingTaps &&
                row.stride == 1 && pass_kind_of(problem, kRow, sum_bytes) == kRollingTaps &&
                pass_kind_of(problem, kColumn, sum_bytes) <= kRollingTaps &&
                taps_of(row, problem.backward).low > -kRollingTaps &&
                (is_uniform() || !is_pooled(problem.axes[kDepth]));
  results_.fill(1);
  arrange();
}

Layout Layout::with_extent(int d, int64_t results) const {
  Layout other = *this;
  other.results_[d] = results;
  other.arrange();
  return other;
}

bool Layout::is_uniform() const { return has_uniform_divisors(*problem_); }

Box Layout::box_of_array(bool of_cells) const {
  const int64_t packet = kPacketBytes / size_of(problem_->dtype);
  Box box{of_cells == problem_->backward ? results_ : sources_,
          {},
          0,
          false,
          sum_bytes_,
          of_cells,
          0,
          0};
  int64_t in_array = 1, pitch = 1;
  for (int d = kChannel; d >= 0; --d) {
    const int64_t size = of_cells ? problem_->axes[d].size : problem_->axes[d].windows;
    box.pitches[d] = pitch += ((in_array - pitch) % packet + packet) % packet;
    pitch *= box.extents[d];
    if (!box.run_axis && box.extents[d] < size) {
      box.run_axis = d;
      box.starts_packets = aligned_ && (d == kChannel ? size : in_array) % packet == 0;
      // A vector pass rounds the start of a run down to a packet, so unaligned runs need a gap.
      pitch += box.starts_packets ? 0 : kPacketBytes / sum_bytes_ - 1;
    }
    in_array *= size;
  }
  box.elements = pitch;
  return box;
}

void Layout::arrange() {
  for (int d = 0; d < kRank; ++d) {
    const Axis& axis = problem_->axes[d];
    const int64_t all = problem_->sources(axis);
    sources_[d] = source_span(*problem_, axis, results_[d]);
    if (results_[d] == problem_->results(axis) && all - sources_[d] <= kMostUnread * all)
      sources_[d] = all;
  }
  // The depth and row passes have whole rows as their lanes, so they run where the tile is largest:
  // first if it shrinks, and last if it grows. The boxes are listed from the larger end, and
  // reversed if the tile grows.
  const Box operand = box_of_array(!problem_->backward), result = box_of_array(problem_->backward);
  const bool grows = result.elements > operand.elements;
  boxes_ = {larger_ = grows ? result : operand};
  for (int d = kDepth; d <= kColumn; ++d) {
    if ((d < kColumn && !is_pooled(problem_->axes[d])) || (d == kRow && is_rolling_)) continue;
    Box box = grows ? operand : result;
    if (d < kColumn) {
      const int64_t extent = box.extents[d];
      box = boxes_.back(), box.extents[d] = extent;
      for (int e = d; e > 0; --e) box.pitches[e - 1] = box.pitches[e] * box.extents[e];
      box.elements = static_cast<double>(box.pitches[0]) * box.extents[0];
    }
    (grows ? box : boxes_.back()).axis = d;
    boxes_.push_back(box);
  }
  if (grows) std::reverse(boxes_.begin(), boxes_.end());
  if (size_of(problem_->dtype) != sum_bytes_) {
    boxes_.insert(boxes_.begin(), Box(boxes_[0]))->element_bytes = size_of(problem_->dtype);
  }
  bytes_ = 0;
  for (size_t b = 1; b < boxes_.size(); ++b)
    bytes_ = std::max(bytes_, header_bytes() + bytes_of(boxes_[b - 1]) + bytes_of(boxes_[b]));
}

// Includes room for the box to start anywhere within a packet, and to end on a packet boundary.
double Layout::bytes_of(const Box& box) const {
  const int size = size_of(problem_->dtype);
  return (whole_packets(box.elements * size) + kPacketBytes) / size * box.element_bytes;
}

int64_t Layout::table_size() const {
  const Sizes& windows = problem_->backward ? sources_ : results_;
  return is_uniform() ? 0 : (is_rolling_ ? 1 : windows[kOuter] * windows[kDepth]) * windows[kRow];
}

double Layout::header_bytes() const {
  return whole_packets(sizeof(Placement) + table_size() * sum_bytes_);
}

int64_t Layout::offset(size_t box) const {
  return box % 2 ? bytes_ - bytes_of(boxes_[box]) : header_bytes();
}

bool Layout::is_vector(int d) const {
  const int64_t lanes = kPacketBytes / sum_bytes_;
  if (d == kColumn) return aligned_ && problem_->axes[kChannel].size % lanes == 0;
  return larger_.pitches[d] % lanes == 0 && (aligned_ || d < larger_.run_axis);
}

double Layout::tiles() const {
  double tiles = 1;
  for (int d = 0; d < kRank; ++d)
    tiles *= ceil_div(problem_->results(problem_->axes[d]), results_[d]);
  return tiles;
}

double Layout::cost() const {
  double cost = kBlockCost;
  for (const Box* box : {&boxes_.front(), &boxes_.back()}) {
    double runs = 1;
    for (int d = 0; d < box->run_axis; ++d) runs *= box->extents[d];
    cost += kTransferCost * box->elements + kRunCost * runs * (box->starts_packets ? 1 : 8);
    if (!box->is_of_cells && !is_uniform()) cost += kDivideCost * box->elements;
  }
  for (size_t b = 1 + (boxes_[0].element_bytes != sum_bytes_); b < boxes_.size(); ++b) {
    const Box &src = boxes_[b - 1], &dst = boxes_[b];
    const int d = src.axis, kind = pass_kind_of(*problem_, d, sum_bytes_);
    const double taps = most_taps(problem_->axes[d], problem_->backward);
    const double work = kind > kLoop ? kScanCost * (src.elements + dst.elements) / 2
                                     : ((kind == kLoop ? 6 : 3) * taps + 4) * dst.elements;
    // An item's trips step through the lanes or a leading axis, never along the summed axis.
    const double lanes = d == kColumn ? dst.extents[kChannel] : dst.pitches[d];
    const double trips =
        kind > kLoop ? taps : std::max(lanes, dst.elements / lanes / dst.extents[d]);
    const double items = std::max<double>(dst.elements / trips / (is_vector(d) ? 4 : 1), kThreads);
    cost += work / (is_vector(d) ? 2 : 1) + kItemCost * items;
  }
  return cost * tiles();
}

}  // namespace jaxpool::cuda
