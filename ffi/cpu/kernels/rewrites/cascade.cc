// Long, evenly spaced windows with few lanes, as sums of shorter sums. The rows are padded and laid
// end to end, so that each level is one long sum of shifted arrays, which other kernels make.

#include "cpu/kernels/support/planning.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

namespace {

constexpr int64_t kMostDirectTaps = 8;      // beyond them, another level saves more than it costs
constexpr int64_t kMostRadix = 6;           // of a level, which then is a short gather
constexpr int64_t kLeastScannedLines = 12;  // that repay a scan
constexpr int64_t kLineVectors = 128 / JAXPOOL_VECTOR_BYTES;  // two cache lines
constexpr int64_t kLevelBytes = 8 << 10;  // of the rows that go through the levels together

// `taps` arrays from `at` on, `step` elements apart.
struct Term {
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
    const Term all{padded(), grid_.window, grid_.dilation * lanes_};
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

  // A copy of `elements` into a new buffer, which can be read up to a line further.
  Block into_buffer(Place src, int64_t elements) {
    const int64_t line = (kLineVectors * width_of(block_) + grid_.dilation * lanes_) * 2;
    const Place dst = program_.reserve(spare_++, (elements + line) * size_of(sums_));
    Block block = block_;
    block.src = src, block.dst = dst, block.src_type = block.dst_type = sums_;
    block.planes = {1, 0, 0}, block.along = kCopy, block.lanes = elements;
    block.scaling = {false, 1, nullptr, nullptr}, block.readable = 0, block.spare = spare_;
    return block;
  }

  // The sources as sums, weighted, spread out and between zeros.
  Place padded() {
    const Windows& w = block_.along;
    const int64_t cells = starts_ + (grid_.window - 1) * grid_.dilation;
    const int64_t spread = grid_.backward ? grid_.stride : 1;
    const int64_t first = -origin_of(grid_);
    const bool is_scanned =
        !can_slide(grid_.window, grid_.dilation * lanes_, width_of(block_)) &&
        grid_.window >= kLeastScannedLines * radix_to_lines(grid_.dilation * lanes_);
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

  // Seen as lines of `step` lanes, the rows have windows of whole lines.
  Place scan_lines(const Term& term, int64_t length) {
    const int64_t lines = ceil_div(flat(length), term.step);
    List<Span> spans(program_, lines);
    for (int64_t i = 0; i < lines; ++i) spans.add({i, term.taps, 1});
    Block scan = into_buffer(term.at, flat(length));
    scan.lanes = term.step;
    scan.along = row_of(spans, lines + term.taps - 1, term.step);
    scan.along.src_pitch = term.step;
    plan_block(scan, program_);
    return scan.dst;
  }

  int64_t radix_to_lines(int64_t step) const {
    return ceil_div(kLineVectors * width_of(block_), step);
  }

  // Lists a few arrays whose sum is `length` elements of `term`, and plans the levels that they
  // are. The widest taps are summed first, which leaves the others no halo to work on.
  void add_taps(const Term& term, int64_t length, List<Place>& arrays, bool may_scan = true) {
    if (term.taps <= kMostDirectTaps) {
      for (int64_t j = 0; j < term.taps; ++j) arrays.add(shifted(term.at, j * term.step, sums_));
      return;
    }
    if (can_slide(term.taps, term.step, width_of(block_)) && flat(length) >= width_of(block_)) {
      const Block level = into_buffer(term.at, flat(length));
      const int64_t sources = level.lanes + (term.taps - 1) * term.step;
      plan_slid_row(level, {false, term.taps, 1, term.step, 0}, sources, nullptr, program_);
      return arrays.add(level.dst);
    }
    const bool scans = may_scan && term.taps >= kLeastScannedLines * radix_to_lines(term.step);
    const auto loads = [&](int64_t r) { return r + term.taps / r + term.taps % r; };
    int64_t radix = scans ? radix_to_lines(term.step) : 2;
    for (int64_t r = 3; !scans && r <= kMostRadix; ++r) radix = loads(r) < loads(radix) ? r : radix;
    const Term wide{term.at, term.taps / radix, term.step * radix};
    const int64_t longer = length + (radix - 1) * term.step;
    List<Place> parts(program_);
    if (!scans) add_taps(wide, longer, parts, false);
    add_taps({scans ? scan_lines(wide, longer) : level(parts, longer), radix, term.step}, length,
             arrays, false);
    add_taps({shifted(term.at, wide.taps * wide.step, sums_), term.taps % radix, term.step}, length,
             arrays, false);
  }

  const Block& block_;
  const Grid& grid_;
  Program& program_;
  DType sums_;
  int64_t lanes_, spare_, starts_, pitch_;
};

}  // namespace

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

}  // namespace jaxpool::cpu::JAXPOOL_ISA
