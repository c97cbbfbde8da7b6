// Long, evenly spaced windows with few lanes, as sums of shorter sums. The rows are padded and laid
// end to end, so that each level is one long sum of shifted arrays, which other kernels make.

#include "cpu/kernels/rewrites/cascade.h"
#include "cpu/kernels/few_lanes/permute.h"
#include "cpu/kernels/few_lanes/slide.h"
#include "cpu/kernels/many_lanes/gather.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

namespace {

constexpr int64_t kMostDirectTaps = 8;  // with more taps, another level saves more than it costs
constexpr int64_t kMostRadix = 6;       // a level adds up to this many arrays, as a short gather
// Very long windows are scanned, with the row seen as chunks of two cache lines each.
constexpr int64_t kChunkVectors = 128 / JAXPOOL_VECTOR_BYTES;
constexpr int64_t kLeastScannedChunks = 12;  // a shorter window does not repay a scan
constexpr int64_t kLevelBytes = 8 << 10;     // rows of this size go through the levels together

// The sum of `taps` arrays, which start `step` elements apart from `at` on.
struct ShiftedSum {
  Place at;
  int64_t taps, step;
};

class Cascade {
 public:
  Cascade(const Block& block, Program& program)
      : block_(block),
        grid_(block.along.grid),
        program_(program),
        sums_(sum_type(block.src_type)),
        lanes_(block.lanes),
        spare_(block.spare),
        starts_(starts_of(block.along)),
        pitch_(block.planes.src_pitch) {}

  void plan() {
    const Windows& w = block_.along;
    const ShiftedSum all{padded(), grid_.window, grid_.dilation * lanes_};
    const int64_t length = starts_ * lanes_, width = width_of(block_);
    Block last = block_;
    last.src = all.at, last.src_type = sums_, last.planes.src_pitch = pitch_, last.spare = spare_;
    if (starts_ == w.results && length >= kLeastSlidVectors * width &&
        can_slide(all.taps, all.step, width)) {
      return plan_slid_row(as_one_row(last, program_), {false, all.taps, 1, all.step, 0},
                           length + (all.taps - 1) * all.step, nullptr, program_);
    }
    List<Place> arrays(program_);
    add_taps(all, length, arrays);
    last.src = *arrays.begin();
    if (starts_ > w.results) {  // a stride picks from the sums at every start
      List<Span> spans(program_, w.results);
      for (int64_t i = 0; i < w.results; ++i) spans.add({i * grid_.stride, 1, w.spans[i].factor});
      last.src = level(arrays, starts_ * lanes_);
      last.along = row_of(spans, starts_, w.dst_pitch);
      last.along.shift = grid_.stride;
      last.readable = flat(starts_ * lanes_) + width_of(block_);
      last.spare = spare_;
      return plan_block(last, program_);
    }
    plan_sum_of_arrays(as_one_row(last, program_), arrays.begin(), arrays.size(), program_);
  }

 private:
  Windows row_of(const List<Span>& spans, int64_t sources, int64_t dst_pitch) const {
    Windows row = kCopy;
    row.spans = spans.begin(), row.results = spans.size(), row.sources = sources;
    row.src_pitch = lanes_, row.dst_pitch = dst_pitch;
    return row;
  }

  int64_t flat(int64_t length) const { return (block_.planes.count - 1) * pitch_ + length; }

  // A copy of `elements` into a new buffer, which can be read a little past its end.
  Block into_buffer(Place src, int64_t elements) {
    const int64_t slack = (kChunkVectors * width_of(block_) + grid_.dilation * lanes_) * 2;
    const Place dst = program_.reserve(spare_++, (elements + slack) * size_of(sums_));
    Block block = block_;
    block.src = src, block.dst = dst, block.src_type = block.dst_type = sums_;
    block.planes = {1, 0, 0}, block.along = kCopy, block.lanes = elements;
    block.scaling = {false, 1, nullptr, nullptr}, block.readable = 0, block.spare = spare_;
    return block;
  }

  // Returns the sources in the type of the sums, weighted, spread out by the stride, and between
  // zeros. They are copied only if they are not like that already.
  Place padded() {
    const Windows& w = block_.along;
    const int64_t cells = starts_ + (grid_.window - 1) * grid_.dilation;
    const int64_t spread = grid_.backward ? grid_.stride : 1;
    const int64_t first = -origin_of(grid_);
    const bool is_scanned =
        !can_slide(grid_.window, grid_.dilation * lanes_, width_of(block_)) &&
        grid_.window >= kLeastScannedChunks * radix_to_chunks(grid_.dilation * lanes_);
    if (spread == 1 && first <= 0 && first + w.sources >= cells && !w.weights && !w.map &&
        !is_scanned && block_.src_type == sums_ && w.src_pitch == lanes_ &&
        pitch_ <= 2 * cells * lanes_) {
      return shifted(block_.src, -first * lanes_, sums_);
    }
    List<Span> spans(program_, cells);
    for (int64_t i = 0; i < cells; ++i) {
      const bool is_source =
          i >= first && (i - first) % spread == 0 && (i - first) / spread < w.sources;
      spans.add({is_source ? (i - first) / spread : 0, is_source, 1});
    }
    pitch_ = cells * lanes_;
    Block pad = into_buffer(block_.src, flat(pitch_));
    pad.src_type = block_.src_type, pad.lanes = lanes_, pad.readable = block_.readable;
    pad.planes = {block_.planes.count, block_.planes.src_pitch, pitch_};
    pad.along = row_of(spans, w.sources, lanes_);
    pad.along.src_pitch = w.src_pitch, pad.along.period = spread;
    pad.along.weights = w.weights, pad.along.map = w.map;
    plan_block(pad, program_);
    return pad.dst;
  }

  Place level(const List<Place>& arrays, int64_t length) {
    const Block level = into_buffer(*arrays.begin(), flat(length));
    plan_sum_of_arrays(level, arrays.begin(), arrays.size(), program_);
    return level.dst;
  }

  // Seen as chunks of `step` lanes, the rows have windows of whole chunks, which suit the scan.
  Place scan_chunks(const ShiftedSum& sum, int64_t length) {
    const int64_t chunks = ceil_div(flat(length), sum.step);
    List<Span> spans(program_, chunks);
    for (int64_t i = 0; i < chunks; ++i) spans.add({i, sum.taps, 1});
    Block scan = into_buffer(sum.at, flat(length));
    scan.lanes = sum.step;
    scan.along = row_of(spans, chunks + sum.taps - 1, sum.step);
    scan.along.src_pitch = sum.step;
    plan_block(scan, program_);
    return scan.dst;
  }

  int64_t radix_to_chunks(int64_t step) const {
    return ceil_div(kChunkVectors * width_of(block_), step);
  }

  // Lists a few arrays whose sum is `length` elements of `sum`, and plans the levels that make
  // them. The widest taps are summed first, which leaves the others no halo to work on.
  void add_taps(const ShiftedSum& sum, int64_t length, List<Place>& arrays, bool may_scan = true) {
    if (sum.taps <= kMostDirectTaps) {
      for (int64_t j = 0; j < sum.taps; ++j) arrays.add(shifted(sum.at, j * sum.step, sums_));
      return;
    }
    if (can_slide(sum.taps, sum.step, width_of(block_)) && flat(length) >= width_of(block_)) {
      const Block level = into_buffer(sum.at, flat(length));
      const int64_t sources = level.lanes + (sum.taps - 1) * sum.step;
      plan_slid_row(level, {false, sum.taps, 1, sum.step, 0}, sources, nullptr, program_);
      return arrays.add(level.dst);
    }
    const bool scans = may_scan && sum.taps >= kLeastScannedChunks * radix_to_chunks(sum.step);
    const auto loads = [&](int64_t r) { return r + sum.taps / r + sum.taps % r; };
    int64_t radix = scans ? radix_to_chunks(sum.step) : 2;
    for (int64_t r = 3; !scans && r <= kMostRadix; ++r) radix = loads(r) < loads(radix) ? r : radix;
    const ShiftedSum wide{sum.at, sum.taps / radix, sum.step * radix};
    const int64_t longer = length + (radix - 1) * sum.step;
    List<Place> parts(program_);
    if (!scans) add_taps(wide, longer, parts, false);
    add_taps({scans ? scan_chunks(wide, longer) : level(parts, longer), radix, sum.step}, length,
             arrays, false);
    add_taps({shifted(sum.at, wide.taps * wide.step, sums_), sum.taps % radix, sum.step}, length,
             arrays, false);
  }

  const Block& block_;
  const Grid& grid_;
  Program& program_;
  DType sums_;
  int64_t lanes_, spare_, starts_, pitch_;
};

void plan_cascade(const Block& block, Program& program) {
  const Windows& w = block.along;
  assert(block.outer_axes == 0 && w.grid.window && w.dst_pitch == block.lanes);
  const int64_t row = max(w.sources, w.results) * block.lanes * size_of(sum_type(block.src_type));
  const int64_t planes = block.planes.count;
  const int64_t each = ceil_div(ceil_div(planes, ceil_div(planes * row, kLevelBytes)), 4) * 4;
  for (int64_t first = 0; first < planes; first += each) {
    Cascade(planes_of(block, first, min(first + each, planes)), program).plan();
  }
}

bool suits(const Profile& p) {
  if (p.lanes < p.width) return cascade_cost(p) < permute_cost(p);
  return cascade_cost(p) < 2 * p.mean_taps && p.overlap > kMostOverlap;
}

}  // namespace

double cascade_cost(const Profile& p) {
  constexpr double kVectorCost = 12;          // for each vector of sources
  constexpr double kLeastScannedVectors = 2;  // the scan covers that many lanes with little waste
  const Windows& w = p.along;
  const double vectors = static_cast<double>(p.lanes) / p.width;
  if (!w.grid.window || !p.is_flat || vectors >= kLeastScannedVectors || p.taps <= kMostOverlap + 1)
    return kImpossible;
  const int64_t picked = w.grid.stride > 1 ? w.sources : 0;
  const int64_t cells = starts_of(w) + w.grid.window * w.grid.dilation;
  return (kVectorCost * cells + picked) * vectors / w.results;
}

extern const Kernel kCascade{"cascade", suits, plan_cascade};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
