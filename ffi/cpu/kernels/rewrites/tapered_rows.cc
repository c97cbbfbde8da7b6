// Tapered windows with too few lanes to fill a vector. This has no loop of its own. It copies each
// row between zeros, so that a whole row of results is one weighted sum of shifted arrays, which
// the other kernels for taps make. A stride splits the longer side of the row into one part for
// each residue.

#include "cpu/kernels/support/descriptor.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kMostParts = 8;  // with a longer stride, splitting costs more than vectors gain
// The ends of a row are planned apart only if this many vectors lie between them. Each end takes at
// least a strip.
constexpr int64_t kLeastEndVectors = 4, kLeastInnerVectors = 48;

class TaperedRows {
 public:
  TaperedRows(const Block& block, Program& program)
      : block_(block),
        w_(block.along),
        program_(program),
        lanes_(block.lanes),
        sums_(sum_type(block.src_type)),
        spare_(block.spare),
        periods_(ceil_div(w_.results, w_.period)) {
    int64_t last = first_ = INT64_MAX;
    for (const Phase* phase = w_.phases; phase < w_.phases + w_.period; ++phase) {
      if (!phase->count) continue;
      const int64_t end = phase->taps[phase->count - 1].offset;
      first_ = min(first_, phase->taps->offset), last = last == INT64_MAX ? end : max(last, end);
    }
    if (last == INT64_MAX) first_ = last = 0;
    part_ = periods_ + (last - first_) / w_.shift;
  }

  void plan() {
    Block sums = sources();
    if (w_.period == 1) {
      Block row = as_one_row(block_, program_);
      row.src = sums.src, row.src_type = sums_, row.planes.src_pitch = sums.planes.src_pitch;
      return add_taps(row, w_.phases[0]);
    }
    // Going backward, each phase is summed into a part of its own, and then they are interleaved.
    const int64_t length = periods_ * lanes_;
    const Place parts = reserve(w_.period * length);
    sums.dst_type = sums_, sums.planes.dst_pitch = w_.period * length;
    sums.lanes = length, sums.scaling = {false, 1, nullptr, nullptr};
    for (int64_t p = 0; p < w_.period; ++p) {
      sums.dst = shifted(parts, p * length, sums_);
      add_taps(sums, w_.phases[p]);
    }
    List<Span> spans(program_, w_.results);
    for (int64_t i = 0; i < w_.results; ++i)
      spans.add({i % w_.period * periods_ + i / w_.period, 1, w_.spans[i].factor});
    Block last = block_;
    last.src = parts, last.src_type = sums_, last.planes.src_pitch = w_.period * length;
    last.along = copy_of(spans, w_.period * periods_), last.along.period = w_.period;
    last.readable = block_.planes.count * w_.period * length + width_of(block_);
    last.spare = spare_;
    plan_block(last, program_);
  }

 private:
  Place reserve(int64_t row) {
    return program_.reserve(spare_++,
                            (block_.planes.count * row + width_of(block_)) * size_of(sums_));
  }

  Windows copy_of(const List<Span>& spans, int64_t sources) const {
    Windows copy = kCopy;
    copy.spans = spans.begin(), copy.results = spans.size(), copy.sources = sources;
    copy.src_pitch = copy.dst_pitch = lanes_;
    return copy;
  }

  // The block with sources in the type of the sums, weighted and between zeros. Part p of a row
  // holds the sources first_ + p, first_ + p + shift, ... They are copied unless they lie so
  // already.
  Block sources() {
    Block laid_out = block_;
    laid_out.src_type = sums_;
    if (w_.shift == 1 && first_ >= 0 && first_ + part_ <= w_.sources && !w_.weights && !w_.map &&
        block_.src_type == sums_ && w_.src_pitch == lanes_) {
      laid_out.src = shifted(block_.src, first_ * lanes_, sums_);
      return laid_out;
    }
    const int64_t row = w_.shift * part_ * lanes_;
    laid_out.src = reserve(row), laid_out.planes.src_pitch = row;
    Block copy = block_;
    copy.dst_type = sums_, copy.planes.dst_pitch = row, copy.spare = spare_;
    copy.scaling = {false, 1, nullptr, nullptr};
    for (int64_t p = 0; p < w_.shift; ++p) {
      List<Span> spans(program_, part_);
      for (int64_t i = 0, source = first_ + p; i < part_; ++i, source += w_.shift) {
        const bool exists = source >= 0 && source < w_.sources;
        spans.add({exists ? source : 0, exists, 1});
      }
      copy.dst = shifted(laid_out.src, p * part_ * lanes_, sums_);
      copy.along = copy_of(spans, w_.sources);
      copy.along.src_pitch = w_.src_pitch, copy.along.shift = w_.shift;
      copy.along.weights = w_.weights, copy.along.map = w_.map;
      plan_block(copy, program_);
    }
    return laid_out;
  }

  // Plans `row`, whose lanes are a row of results, as one result that has the phase's taps. They
  // go part by part, since their offsets must ascend.
  void add_taps(Block row, const Phase& phase) {
    List<Tap> taps(program_, phase.count);
    for (int64_t p = 0; p < w_.shift; ++p) {
      for (const Tap* tap = phase.taps; tap < phase.taps + phase.count; ++tap) {
        const int64_t at = tap->offset - first_;
        if (at % w_.shift == p) taps.add({p * part_ + at / w_.shift, tap->weight});
      }
    }
    const Phase all{taps.begin(), taps.size()};
    row.along = kCopy;
    row.along.phases = &all, row.along.sources = w_.shift * part_, row.along.src_pitch = lanes_;
    plan_block(row, program_);
  }

  const Block& block_;
  const Windows& w_;
  Program& program_;
  int64_t lanes_;
  DType sums_;
  int64_t spare_;
  int64_t periods_;  // the results of each phase
  int64_t first_;    // the lowest source that any tap reads, which may lie in the padding
  int64_t part_;     // the sources in each part of a copied row
};

// The axis has a grid only if its padding is small enough to write out.
bool suits(const Profile& p) {
  const Windows& w = p.along;
  return w.phases && w.grid.window && p.lanes < p.width && p.is_flat && w.sources &&
         w.grid.stride <= kMostParts && w.results >= 2 * w.period;
}

// Plans the results [begin, end) of a row at stride 1. The block starts `first_source` sources
// later than its taps assume.
void plan_part(const Block& block, int64_t begin, int64_t end, int64_t first_source,
               Program& program) {
  if (begin == end) return;
  const Phase& all = *block.along.phases;
  List<Tap> taps(program, all.count);
  for (const Tap* tap = all.taps; tap < all.taps + all.count; ++tap)
    taps.add({tap->offset + begin - first_source, tap->weight});
  const Phase phase{taps.begin(), taps.size()};
  Block part = part_of(block, begin, end);
  part.along.phases = &phase;
  TaperedRows(part, program).plan();
}

// At stride 1, only the two ends of a row meet any padding. If the sources already have the type of
// the sums, the rest of a long row is read where it lies.
void plan_tapered_rows(const Block& block, Program& program) {
  const Windows& w = block.along;
  if (w.period * w.shift > 1 || block.src_type != sum_type(block.src_type) || !w.phases->count)
    return TaperedRows(block, program).plan();
  // The sources [low, high) lie side by side, and have the same weight.
  const auto joins = [&](int64_t i) {
    return (!w.map || w.map[i] == w.map[i - 1] + 1) &&
           (!w.weights || w.weights[i] == w.weights[i - 1]);
  };
  int64_t low = w.sources / 2, high = low + 1;
  while (low > 0 && joins(low)) --low;
  while (high < w.sources && joins(high)) ++high;

  const int64_t least = ceil_div(kLeastEndVectors * width_of(block), block.lanes);
  const int64_t before = low - w.phases->taps[0].offset,
                after = w.results - high + w.phases->taps[w.phases->count - 1].offset;
  const int64_t begin = before > 0 ? max(before, least) : 0,
                end = w.results - (after > 0 ? max(after, least) : 0);
  if ((end - begin) * block.lanes < kLeastInnerVectors * width_of(block))
    return TaperedRows(block, program).plan();

  Block inner = block;
  const int64_t skipped = (w.map ? w.map[low] : low) * w.src_pitch;
  inner.src = shifted(block.src, skipped, block.src_type), inner.readable -= skipped;
  const double weight = w.weights ? w.weights[low] : 1;
  inner.scaling.all *= block.scaling.divides ? 1 / weight : weight;
  inner.along.sources = high - low, inner.along.map = nullptr, inner.along.weights = nullptr;
  program.note("uncopied rows");
  plan_part(block, 0, begin, 0, program);
  plan_part(inner, begin, end, low, program);
  plan_part(block, end, w.results, 0, program);
}

}  // namespace

extern const Kernel kTaperedRows{"tapered rows", suits, plan_tapered_rows};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
