// Evenly spaced windows with few lanes. Vectors run along the row, and each tap is a shifted load.
//
// A long window is a sum of shorter sums. Strided windows are picked from those at stride 1.

#include "cpu/kernels/strip.h"
#include "cpu/kernels/sweep.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

void scan(const Block&, const Table&, Scratch);

namespace {

constexpr int64_t kMostDirectTaps = 8;  // beyond them, another level saves more than it costs
constexpr int64_t kMostRadix = 6;
constexpr int64_t kLeastScannedTaps = 40;    // that repay a scan
constexpr int64_t kLeastScannedBytes = 128;  // between such taps
constexpr int64_t kLevelBytes = 6 << 10;     // of the rows that go through the levels together
constexpr int64_t kNoOffset = 0;

// `taps` loads from `at` on, `step` elements apart.
struct Term {
  const char* at;
  int64_t taps, step;
};

// Takes some rows through the levels. All buffers have the source's pitch, so that a level treats
// the rows as a single one.
class Levels {
 public:
  Levels(const Block& block, Scratch scratch, int64_t rows)
      : block_(block), scratch_(scratch), size_(size_of(block.src_type)), rows_(rows) {}

  // Lists in `sweep` a few taps that make the grid's results.
  void prepare(const char* src, const Grid& grid, Sweep& sweep) {
    const int64_t lanes = block_.lanes, length = grid.results * lanes;
    Term windows{src, grid.window, grid.dilation * lanes};
    pitch_ = block_.planes.src_pitch;
    if (grid.stride > 1 && grid.backward) {
      pitch_ = length + (grid.window - 1) * windows.step;
      char* spread = take(rows_ * pitch_);
      __builtin_memset(spread, 0, rows_ * pitch_ * size_);
      const int64_t first = grid.sources ? grid.phase * lanes : 0;
      move_cells(src, spread + first * size_, {rows_, block_.planes.src_pitch, pitch_},
                 {grid.sources, lanes, grid.stride * lanes});
      windows.at = spread;
    } else if (grid.stride > 1) {
      const int64_t all = ((grid.results - 1) * grid.stride + 1) * lanes;
      Sweep sums;
      split(windows, all, sums);
      const char* everywhere = make_level(sums, all, 0);
      char* picked = take(rows_ * length);
      move_cells(everywhere, picked, {rows_, pitch_, length},
                 {grid.results, grid.stride * lanes, lanes});
      windows = {picked, 1, 0};
      pitch_ = length;
    }
    split(windows, length, sweep);
    sweep.rows.src_pitch = pitch_;
  }

 private:
  char* take(int64_t elements) { return static_cast<char*>(scratch_.take(elements * size_)); }
  int64_t flat(int64_t length) const { return (rows_ - 1) * pitch_ + length; }

  bool wants_scan(const Term& term) const {
    return term.taps >= kLeastScannedTaps && term.step * size_ >= kLeastScannedBytes;
  }

  void add_taps(const Term& term, Sweep& sweep) const {
    assert(sweep.taps + term.taps <= kMostTaps);
    if (sweep.taps == 0) sweep.src = term.at;
    const int64_t first =
        reinterpret_cast<uintptr_t>(term.at) - reinterpret_cast<uintptr_t>(sweep.src);
    for (int64_t j = 0; j < term.taps; ++j)
      sweep.offsets[sweep.taps++] = first + j * term.step * size_;
  }

  // Sums the sweep's taps into a new buffer, which can be read `slack` elements further.
  const char* make_level(Sweep& sweep, int64_t length, int64_t slack) {
    sweep.dst = take(flat(length) + slack);
    sweep.src_type = sweep.dst_type = block_.src_type;
    sweep.prefetching = {0, 0, block_.prefetching.next_tile};
    sweep.weighted = false;
    sweep.rows = {1, 0, 0};
    sweep.lanes = flat(length);
    sweep.scaling = {false, 1, nullptr, nullptr};
    sweep.place_count = sweep.copies = 1;
    sum_taps(sweep);
    return sweep.dst;
  }

  // Seen as lines of `step` lanes, the row has windows of whole lines. The last reads into the
  // slack.
  const char* scan_lines(const Term& term, int64_t length) {
    const int64_t lines = (flat(length) + term.step - 1) / term.step;
    Block level{term.at,
                take(lines * term.step),
                block_.src_type,
                block_.src_type,
                block_.prefetching,
                {1, 0, 0},
                term.step,
                term.step,
                term.step,
                block_.rows,
                {false, 1, nullptr, nullptr}};
    Span* spans = static_cast<Span*>(scratch_.take(lines * sizeof(Span)));
    for (int64_t i = 0; i < lines; ++i) spans[i] = {i, term.taps, i, 1, 1};
    scan(level, {spans, lines, nullptr, 0, lines + term.taps - 1, lines, 1, 1, nullptr, 1},
         scratch_);
    return static_cast<const char*>(level.dst);
  }

  // Lists taps that make `length` elements of `term`, and makes the levels that they read.
  void split(Term term, int64_t length, Sweep& sweep) {
    sweep.taps = 0;
    for (bool has_slack = false; term.taps > kMostDirectTaps; has_slack = true) {
      if (wants_scan(term) && has_slack) return add_taps({scan_lines(term, length), 1, 0}, sweep);
      int64_t radix = 1;
      while (!wants_scan(term) && radix < kMostRadix && (radix + 1) * (radix + 1) <= term.taps)
        ++radix;
      Term sums{nullptr, term.taps / radix, term.step * radix};
      add_taps({term.at + sums.taps * sums.step * size_, term.taps % radix, term.step}, sweep);
      Sweep level;
      level.taps = 0;
      add_taps({term.at, radix, term.step}, level);
      sums.at =
          make_level(level, length + (sums.taps - 1) * sums.step, wants_scan(sums) ? sums.step : 0);
      term = sums;
    }
    add_taps(term, sweep);
  }

  void move_cells(const char* from, char* to, Loop rows, Loop cells) const {
    const auto move = [&](auto element) JAXPOOL_LAMBDA {
      using S = decltype(element);
      for (int64_t row = 0; row < rows.count; ++row) {
        along_lanes<S>(block_.lanes, [&](auto strip, int64_t lane) JAXPOOL_LAMBDA {
          const S* src = reinterpret_cast<const S*>(from) + row * rows.src_pitch + lane;
          S* dst = reinterpret_cast<S*>(to) + row * rows.dst_pitch + lane;
          for (int64_t i = 0; i < cells.count; ++i) {
            Sums<S, decltype(strip)>::from(src + i * cells.src_pitch).to(dst + i * cells.dst_pitch);
          }
        });
      }
    };
    size_ == sizeof(double) ? move(double{}) : move(float{});
  }

  const Block& block_;
  Scratch scratch_;
  int64_t size_, rows_, pitch_ = 0;
};

}  // namespace

void slide(const Block& block, const Grid& grid, Scratch scratch) {
  assert(block.src_type == sum_type(block.src_type));
  assert(block.src_pitch == block.lanes && block.dst_pitch == block.lanes);
  const Loop& planes = block.planes;
  const bool is_direct = grid.stride == 1 && grid.window <= kMostDirectTaps;
  const int64_t size = size_of(block.src_type), length = grid.results * block.lanes;
  const int64_t row_bytes = max(planes.src_pitch, length) * size;
  const int64_t most_rows = is_direct ? planes.count : max(kLevelBytes / row_bytes, 1);

  Sweep sweep;
  sweep.src_type = block.src_type, sweep.dst_type = block.dst_type;
  sweep.prefetching = block.prefetching;
  sweep.lanes = length;
  sweep.scaling = block.scaling;
  sweep.weighted = false;
  sweep.places = &kNoOffset;
  sweep.place_count = sweep.copies = 1;
  for (int64_t row = 0; row < planes.count; row += most_rows) {
    sweep.rows = {min(most_rows, planes.count - row), 0, planes.dst_pitch};
    sweep.dst = static_cast<char*>(block.dst) + row * planes.dst_pitch * size_of(block.dst_type);
    if (block.scaling.planes) sweep.scaling.planes = block.scaling.planes + row;
    const char* src = static_cast<const char*>(block.src) + row * planes.src_pitch * size;
    Levels(block, scratch, sweep.rows.count).prepare(src, grid, sweep);
    sum_taps(sweep);
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
