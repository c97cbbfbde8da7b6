#include "cpu/stage.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace jaxpool::cpu {
namespace {

constexpr int64_t kMostRowCopies = 16;  // along one outer axis, which bounds the list of rows
constexpr int64_t kAnyCopies = int64_t{1} << 60;
constexpr Span kOneSource{0, 1, 0, 1, 1};
constexpr Run kOneRun{&kOneSource, 1, 0, 0};
constexpr Table kCopy{&kOneSource, 1, &kOneRun, 1, 1, 1, 1, 1, nullptr, 1};
constexpr int64_t kNoOffset = 0;
constexpr double kOne = 1;

// For rows that no window holds.
void clear_rows(const Block& block, int64_t results) {
  const int64_t size = size_of(block.dst_type);
  for (int64_t plane = 0; plane < block.planes.count; ++plane) {
    for (int64_t r = 0; r < block.rows.results; ++r) {
      char* row = static_cast<char*>(block.dst) +
                  (plane * block.planes.dst_pitch + block.rows.dst[r]) * size;
      std::memset(row, 0, results * block.lanes * size);
    }
  }
}

}  // namespace

void* Scratch::take(int64_t bytes) {
  if (taken == static_cast<int>(buffers->size())) buffers->emplace_back();
  return (*buffers)[taken++].reserve(bytes);
}

void* Scratch::keep(int64_t bytes) {
  const bool is_new = taken == static_cast<int>(buffers->size());
  void* data = take(bytes);
  return is_new ? std::memset(data, 0, bytes) : data;
}

bool divides(const Plan& plan) {
  const Problem& problem = plan.problem;
  if (problem.backward || plan.result_type != sum_type(plan.result_type)) return false;
  // The reciprocal of a power of two is exact.
  int exponent;
  return std::abs(std::frexp(uniform_divisor(problem), &exponent)) != 0.5 ||
         !std::all_of(problem.axes.begin(), problem.axes.end(), has_uniform_divisor);
}

Stage::Stage(const Plan& plan, size_t index, std::vector<AxisMap>& maps, Lookahead& next_tile)
    : plan_(plan), step_(plan.steps[index]), maps_(maps), last_(index + 1 == plan.steps.size()) {
  padded_ = !last_ && plan.steps[index + 1].kernel->on_grid ? &plan.steps[index + 1] : nullptr;
  block_.scaling.divides = last_ && divides(plan);
  overall_ = last_ ? uniform_divisor(plan.problem) : 1;
  if (!block_.scaling.divides) overall_ = 1 / overall_;

  block_.prefetching.next_tile = &next_tile;
  output_.dtype = sum_type(plan.problem.dtype);
  block_.rows = {1, 1, &kNoOffset, &kNoOffset, &kOne};
  if (step_.end - step_.begin > 1) {
    lists_.resize(step_.end - step_.begin);
    lists_[0] = {{0}, {0}, {1}};
  }
}

const View& Stage::run(const View& src, const View& result) {
  if (can_skip(src)) return src;
  if (!last_) lay_out_buffer(src);
  src_ = &src;
  dst_ = last_ ? &result : &output_;
  const bool empty = std::any_of(dst_->sides.begin(), dst_->sides.end(),
                                 [](const View::Side& side) { return side.extent == 0; });
  if (empty) return *dst_;

  block_.src_type = src.dtype;
  block_.dst_type = dst_->dtype;
  block_.prefetching.src_ahead = src.ahead;
  block_.prefetching.dst_ahead = dst_->ahead;
  const char* from = src.data;
  if (step_.copies()) {
    table_ = &kCopy;
  } else {
    AxisMap& map = maps_[step_.end - 1];
    block_.src_pitch = src.sides[step_.end - 1].pitch;
    block_.dst_pitch = dst_->sides[step_.end - 1].pitch;
    if (step_.kernel->on_table) {
      table_ = &map.table(last_, kAnyCopies, step_.kernel->traits & Kernel::kTakesRuns);
    } else {
      grid_ = map.grid();
      const int64_t low = std::clamp<int64_t>(-map.reach().begin, 0, grid_.sources);
      from -= low * block_.src_pitch * size_of(src.dtype);
    }
  }
  find_lanes_and_loops();
  list_rows(step_.begin, from, dst_->data, overall_, {1, 0, 0});
  return *dst_;
}

// A copy is needless if the grid after it can read the operand as it is.
bool Stage::can_skip(const View& src) const {
  if (!step_.copies() || !padded_) return false;
  const int axis = padded_->end - 1;
  const bool readable =
      src.dtype == output_.dtype || padded_->kernel->traits & Kernel::kReadsHalves;
  return readable && !scales(axis) && maps_[axis].reach().size() == maps_[axis].sources().size();
}

void Stage::lay_out_buffer(const View& src) {
  output_.sides = src.sides;
  int64_t elements = 1, row_pitch = 0;
  for (int d = output_.sides.size(); d-- > 0;) {
    View::Side& side = output_.sides[d];
    if (step_.pools(d)) side.extent = maps_[d].results().size();
    side.pitch = elements;
    const bool pads = padded_ && d + 1 == padded_->end;
    elements *= pads ? maps_[d].reach().size() : side.extent;
    if (pads) row_pitch = elements;
  }
  const bool overreads = (&step_)[1].kernel->traits & Kernel::kReadsBuffer;
  output_.data = buffer_.reserve((elements + overreads * plan_.width) * size_of(output_.dtype));
  if (row_pitch) pad_buffer(elements / row_pitch, row_pitch);
}

// Puts zeros around each row. Nothing overwrites them, so the next tile can often keep them.
void Stage::pad_buffer(int64_t rows, int64_t row_pitch) {
  const AxisMap& map = maps_[padded_->end - 1];
  const int64_t size = size_of(output_.dtype), cell = output_.sides.back().extent * size;
  const int64_t row = row_pitch * size, data = map.sources().size() * cell;
  const int64_t low = std::clamp<int64_t>(-map.reach().begin * cell, 0, row);
  const std::array<int64_t, 4> padding{rows, row, low, data};
  if (padding != padding_ && data < row) {
    for (char* at = output_.data; at < output_.data + rows * row; at += row) {
      std::memset(at, 0, low);
      std::memset(at + low + data, 0, row - low - data);
    }
  }
  padding_ = padding;
  output_.data += low;
}

// Whether this stage applies an axis's factors to its results, other than through a table. Going
// forward, the last stage applies all. Going backward, a grid's sources must come weighted.
bool Stage::scales(int axis) const {
  if (!maps_[axis].varies()) return false;
  return plan_.problem.backward ? padded_ && axis + 1 == padded_->end : last_;
}

const void* Stage::products(Products& products, DType type) {
  const std::vector<int>& axes = products.axes;
  if (std::none_of(axes.begin(), axes.end(), [&](int d) { return scales(d); })) return nullptr;
  bool same = products.key.size() == 2 * axes.size();
  products.key.resize(2 * axes.size());
  int64_t count = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = dst_->sides[axes[i]].extent;
    const int64_t version =
        scales(axes[i]) ? maps_[axes[i]].version() * maps_.size() + axes[i] : -1;
    same &= std::exchange(products.key[2 * i], extent) == extent;
    same &= std::exchange(products.key[2 * i + 1], version) == version;
    count *= extent;
  }
  if (same) return products.data;

  const auto multiply_out = [&](auto* numbers) {
    int64_t filled = numbers[0] = 1;
    for (int d : axes) {
      const double* factors = scales(d) ? maps_[d].factors() : nullptr;
      const int64_t extent = dst_->sides[d].extent;
      for (int64_t i = extent; i-- > 0;) {
        const double factor = factors ? factors[i] : 1;
        for (int64_t j = 0; j < filled; ++j) numbers[i * filled + j] = numbers[j] * factor;
      }
      filled *= extent;
    }
  };
  char* data = products.numbers.reserve(count * size_of(type));
  type == DType::kF64 ? multiply_out(reinterpret_cast<double*>(data))
                      : multiply_out(reinterpret_cast<float*>(data));
  return products.data = data;
}

void Stage::find_lanes_and_loops() {
  int d = static_cast<int>(dst_->sides.size()) - 1;
  block_.lanes = 1;
  lane_products_.axes.clear();
  for (; d >= step_.end; --d) {
    const View::Side &src = src_->sides[d], &dst = dst_->sides[d];
    if (src.pitch != block_.lanes || dst.pitch != block_.lanes) break;
    block_.lanes *= dst.extent;
    lane_products_.axes.push_back(d);
  }
  if (step_.kernel->on_grid) lane_products_.axes.push_back(d);
  block_.scaling.lanes = products(lane_products_, output_.dtype);

  loops_.clear();
  for (; d >= 0; --d) {
    if (!step_.pools(d) && (dst_->sides[d].extent > 1 || scales(d))) loops_.push_back(d);
  }
}

// Goes through the runs of the outer pooled axes. Those of the last become the kernel's planes.
void Stage::list_rows(int axis, const char* src, char* dst, double factor, Loop planes) {
  if (axis + 1 >= step_.end) return merge_planes(src, dst, factor, planes);
  const Table& table = maps_[axis].table(last_, kMostRowCopies, true);
  const int64_t src_pitch = src_->sides[axis].pitch, dst_pitch = dst_->sides[axis].pitch;
  const RowList& before = lists_[axis - step_.begin];
  RowList& list = lists_[axis - step_.begin + 1];

  for (const Run* run = table.runs; run < table.runs + table.run_count; ++run) {
    const Span& span = *run->span;
    list.src.clear(), list.dst.clear(), list.weights.clear();
    for (size_t i = 0; i < before.src.size(); ++i) {
      for (int64_t j = 0; j < span.count * table.step; j += table.step) {
        list.src.push_back(before.src[i] + j * src_pitch);
        list.weights.push_back(before.weights[i] *
                               (table.weights ? table.weights[span.first + j] : 1));
      }
    }
    for (int64_t offset : before.dst) {
      for (int64_t j = 0; j < span.copies; ++j) list.dst.push_back(offset + j * dst_pitch);
    }
    const int64_t sources = list.src.size(), results = list.dst.size();
    block_.rows = {sources, results, list.src.data(), list.dst.data(), list.weights.data()};

    planes = {run->repeats, run->shift * src_pitch, run->spacing * dst_pitch};
    for (int64_t n = 0; n < (axis + 2 == step_.end ? 1 : run->repeats); ++n) {
      list_rows(axis + 1, src + (span.first + n * run->shift) * src_pitch * size_of(src_->dtype),
                dst + (span.place + n * run->spacing) * dst_pitch * size_of(dst_->dtype),
                factor * span.factor, planes);
    }
  }
}

// The kernel's planes take in as many of the loops as lie evenly in memory. A much longer
// loop takes their place.
void Stage::merge_planes(const char* src, char* dst, double factor, Loop planes) {
  const bool is_run = planes.count > 1;
  std::vector<int>& merged = plane_products_.axes;
  merged.clear();
  outer_loops_.clear();
  for (int d : loops_) {
    const Loop loop{dst_->sides[d].extent, src_->sides[d].pitch, dst_->sides[d].pitch};
    const bool even = loop.src_pitch == planes.count * planes.src_pitch &&
                      loop.dst_pitch == planes.count * planes.dst_pitch;
    if (planes.count > 1 && even && !(is_run && scales(d))) {
      planes.count *= loop.count;
    } else if (planes.count == 1 || (!is_run && loop.count > 2 * planes.count)) {
      if (planes.count > 1) outer_loops_.insert(outer_loops_.end(), merged.begin(), merged.end());
      if (planes.count > 1) merged.clear();
      planes = loop;
    } else {
      outer_loops_.push_back(d);
      continue;
    }
    merged.push_back(d);
  }
  block_.planes = planes;
  block_.scaling.planes = static_cast<const double*>(products(plane_products_, DType::kF64));
  run_loops(outer_loops_.size(), src, dst, factor);
}

void Stage::run_loops(size_t count, const char* src, char* dst, double factor) {
  if (count == 0) {
    block_.src = src;
    block_.dst = dst;
    block_.scaling.all = factor;
    const Kernel& kernel = *step_.kernel;
    if (block_.rows.sources == 0 && kernel.traits & Kernel::kCopiesRows)
      return clear_rows(block_, table_->results);
    const Scratch scratch{&scratch_, 0};
    return kernel.on_table ? kernel.on_table(block_, *table_, scratch)
                           : kernel.on_grid(block_, grid_, scratch);
  }
  const int d = outer_loops_[count - 1];
  const double* factors = scales(d) ? maps_[d].factors() : nullptr;
  for (int64_t i = 0; i < dst_->sides[d].extent; ++i) {
    run_loops(count - 1, src + i * src_->sides[d].pitch * size_of(src_->dtype),
              dst + i * dst_->sides[d].pitch * size_of(dst_->dtype),
              factor * (factors ? factors[i] : 1));
  }
}

}  // namespace jaxpool::cpu
