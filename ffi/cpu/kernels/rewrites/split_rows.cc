// Two axes at once, with too few lanes to fill a vector. This has no loop of its own. It finds the
// runs of alike results along the outer axis, whose rows permute.cc then takes as its planes.

#include "cpu/kernels/support/planning.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

// The results from i on that have the same sources, if those are one row or none.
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

// Plans a block of one line, which recurs as `lines` says in each plane.
void plan_run(Block line, const Loop& lines, Program& program) {
  Loop& planes = line.planes;
  if (lines.count == 1) return plan_rows(line, program);
  if (!line.scaling.planes && planes.src_pitch == lines.count * lines.src_pitch &&
      planes.dst_pitch == lines.count * lines.dst_pitch) {
    planes = {planes.count * lines.count, lines.src_pitch, lines.dst_pitch};
    return plan_rows(line, program);
  }
  for (int64_t plane = 0; plane < planes.count; ++plane)
    plan_rows(within_plane(line, plane, lines), program);
}

}  // namespace

bool has_short_lines(const Block& block) {
  const Windows& w = block.outer[0];
  bool are_short = block.outer_axes == 1 && !w.map;
  for (int64_t i = 0; are_short && i < w.results; ++i)
    are_short = w.spans[i].count <= (w.weights ? 1 : kMostPermutedRows);
  return are_short;
}

void plan_lines(const Block& block, Program& program) {
  assert(has_short_lines(block));
  const Windows& w = block.outer[0];
  for (int64_t i = 0, copies, repeats; i < w.results; i += copies * repeats) {
    const Span& span = w.spans[i];
    copies = copies_at(w, i), repeats = 1;
    List<Span> spans(program);
    for (int64_t c = 0; c < copies; ++c) spans.add({0, span.count, 1});
    Block line = block;
    line.outer[0].spans = spans.begin(), line.outer[0].results = copies;
    line.outer[0].weights = nullptr;
    line.dst = shifted(block.dst, i * w.dst_pitch, block.dst_type);
    line.scaling.all *= span.factor * (span.count ? weight_of(w, span, 0) : 1);
    if (!span.count) {
      plan_gather(as_one_row(line, program), program);
      continue;
    }
    line.src = shifted(block.src, span.first * w.src_pitch, block.src_type);
    line.readable -= source_of(w, span, span.count - 1) * w.src_pitch;
    for (int64_t next = i + copies;
         next < w.results && copies_at(w, next) == copies && recurs(w, i, next, repeats * w.shift);
         next += copies)
      ++repeats;
    plan_run(line, {repeats, w.shift * w.src_pitch, copies * w.dst_pitch}, program);
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
