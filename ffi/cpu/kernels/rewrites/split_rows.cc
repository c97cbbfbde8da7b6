// Two axes at once, with too few lanes to fill a vector. This has no loop of its own. It finds the
// runs of alike results along the outer axis, whose rows permute.cc then takes as its planes.

#include "cpu/kernels/few_lanes/permute.h"
#include "cpu/kernels/many_lanes/gather.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// How many results from i on are copies of one row of sources, or of none.
int64_t copies_at(const Windows& w, int64_t i) {
  int64_t copies = 1;
  while (i + copies < w.results && w.spans[i].count <= 1 && recurs(w, i, i + copies, 0)) ++copies;
  return copies;
}

// The last few rows may lie less than a vector from the end of the sources, and are gathered.
void plan_rows(const Block& block, Program& program) {
  const int64_t all = block.planes.count;
  int64_t loaded = all;
  while (loaded && readable_from_last(block, all - loaded + 1) < width_of(block)) --loaded;
  if (loaded) plan_permute(planes_of(block, 0, loaded), program);
  if (loaded < all) plan_gather(planes_of(block, loaded, all), program);
}

// Plans a block with one outer result, which recurs in each plane as `rows` says.
void plan_run(Block row, const Loop& rows, Program& program) {
  Loop& planes = row.planes;
  if (rows.count == 1) return plan_rows(row, program);
  if (!row.scaling.planes && planes.src_pitch == rows.count * rows.src_pitch &&
      planes.dst_pitch == rows.count * rows.dst_pitch) {
    planes = {planes.count * rows.count, rows.src_pitch, rows.dst_pitch};
    return plan_rows(row, program);
  }
  for (int64_t plane = 0; plane < planes.count; ++plane)
    plan_rows(within_plane(row, plane, rows), program);
}

void plan_split_rows(const Block& block, Program& program) {
  const Windows& w = block.outer[0];
  for (int64_t i = 0, copies, repeats; i < w.results; i += copies * repeats) {
    const Span& span = w.spans[i];
    copies = copies_at(w, i), repeats = 1;
    List<Span> spans(program);
    for (int64_t c = 0; c < copies; ++c) spans.add({0, span.count, 1});
    Block row = block;
    row.outer[0].spans = spans.begin(), row.outer[0].results = copies;
    row.outer[0].weights = nullptr;
    row.dst = shifted(block.dst, i * w.dst_pitch, block.dst_type);
    row.scaling.all *= span.factor * (span.count ? weight_of(w, span, 0) : 1);
    if (!span.count) {
      plan_gather(as_one_row(row, program), program);
      continue;
    }
    row.src = shifted(block.src, span.first * w.src_pitch, block.src_type);
    row.readable -= source_of(w, span, span.count - 1) * w.src_pitch;
    for (int64_t next = i + copies;
         next < w.results && copies_at(w, next) == copies && recurs(w, i, next, repeats * w.shift);
         next += copies)
      ++repeats;
    plan_run(row, {repeats, w.shift * w.src_pitch, copies * w.dst_pitch}, program);
  }
}

bool suits(const Profile& p) {
  const Windows& w = p.outer[0];
  bool is_short = p.outer_axes == 1 && !w.map && suits_permute(p);
  for (int64_t i = 0; is_short && i < w.results; ++i)
    is_short = w.spans[i].count <= (w.weights ? 1 : kMostPermutedRows);
  return is_short;
}

// Going forward, it wants windows of two by two, and going backward, rows that are copies of each
// other. With a third axis, the outer two gain more from sharing a step.
bool fuses(const StepShape& step) {
  if (step.lanes >= step.width || !step.is_whole || step.rank != 2) return false;
  const auto is_short = [&](const AxisShape& axis) {
    return axis.is_plain && axis.window && axis.window <= kMostCopies &&
           axis.taps <= (step.backward ? 1 : kMostPermutedRows);
  };
  const AxisShape &outer = step.axes[0], &inner = step.axes[1];
  // Rows of zeros between the copies would each take a call.
  if (step.backward && (outer.stride != outer.window || outer.dilation > 1)) return false;
  return is_short(outer) && is_short(inner) && inner.results * step.lanes >= step.width;
}

}  // namespace

extern const Kernel kSplitRows{"split rows", suits, plan_split_rows, fuses};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
