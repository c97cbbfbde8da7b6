#include "cpu/schedule/moments.h"

#include <utility>

#include "cpu/plan/moments.h"
#include "cpu/schedule/moment_arrays.h"

namespace jaxpool::cpu {
namespace {

// The positions along axis d that the tile's windows count.
Range counted_reach(const Tile& tile, int d) {
  const Axis& axis = tile.plan.problem.axes[d];
  const Range results = tile.maps[d].results();
  return {std::max(results.begin * axis.stride - axis.pad_low, axis.count_begin),
          std::min((results.end - 1) * axis.stride - axis.pad_low + axis.extent(), axis.count_end)};
}

// Writes the padding along axis d on either side of the sources, for which `arrays` have room.
void pad_rows(const MomentAxis& along, int d, const Views& arrays, const Tile& tile) {
  const Range reach = counted_reach(tile, d);
  std::vector<int64_t> from, to;
  for (int64_t p = reach.begin; p < reach.end; ++p) {
    if (p >= 0 && p < along.axis.size) continue;
    for (int64_t lane = 0; lane < along.src_pitch; ++lane) {
      const auto at = [&](int64_t position) {
        return (position - along.first_source) * along.src_pitch + lane;
      };
      from.push_back(has_borders(along.axis) ? at(along.cell_at(p)) : RowEnds::kNoSource);
      to.push_back(at(p));
    }
  }
  if (to.empty()) return;
  RowEnds ends{};
  for (const View& array : arrays) ends.arrays[ends.array_count++] = array.place;
  ends.rows = Layout(arrays[0], arrays[0], d).keep_rows(arrays[0], arrays[0], tile.program);
  ends.from = keep(from, tile.program), ends.to = keep(to, tile.program), ends.count = to.size();
  add_call("padded moments", {MomentKernel::kRowEnds, arrays[0].dtype}, ends, tile);
}

bool is_last_pooled(const Plan& plan, int d) {
  return std::none_of(plan.steps.begin(), plan.steps.end(),
                      [&](const Step& step) { return step.begin > d; });
}

// For each row of a last step, the effective taps of its windows along the earlier axes.
std::vector<double> effective_taps_of(const Layout& layout, const Tile& tile) {
  std::vector<double> products{1};
  for (const int d : layout.row_axes) {
    const std::vector<double> inner = std::exchange(products, {});
    const Range results = tile.maps[d].results();
    for (int64_t i = results.begin; i < results.end; ++i) {
      const double own = effective_taps(tile.plan.problem.axes[d], i);
      for (const double product : inner) products.push_back(product * own);
    }
  }
  return products;
}

// How many pieces a vector would span, or 1 if the kernel's own lanes fill a register well enough.
int64_t pieces_for(const MomentKernel& kernel, const Tile& tile) {
  const int64_t width =
      tile.isa.vector_bytes / (kernel.sums_in_float64 ? sizeof(double) : sizeof(float));
  return 2 * kernel.lanes > width || kernel.lanes * size_of(kernel.dtype) >= 16 ? 1 : width;
}

// Makes the rows the repeats of each stretch, if they are evenly spaced and all alike.
void repeat_over_rows(MomentStep& step, Program& program) {
  const Rows& rows = step.rows;
  const Loop loop{rows.count, rows.src[1] - rows.src[0], rows.dst[1] - rows.dst[0]};
  for (int64_t r = 1; r < rows.count; ++r) {
    if (rows.src[r] - rows.src[r - 1] != loop.src_pitch ||
        rows.dst[r] - rows.dst[r - 1] != loop.dst_pitch ||
        (step.effective_taps && step.effective_taps[r] != step.effective_taps[0]))
      return;
  }
  std::vector<MomentStretch> stretches(step.stretches, step.stretches + step.stretch_count);
  for (MomentStretch& stretch : stretches) stretch.repeats = loop;
  step.stretches = keep(stretches, program), step.rows.count = 1;
}

// Where results do not join into long lanes, a vector spans several of them. At a stride, those are
// neighbours. A lone result, such as one at the end of a row, joins the same one of other rows.
void sum_each_window(const MomentAxis& along, const MomentStep& common, MomentKernel kernel,
                     const Tile& tile) {
  const bool is_long = needs_float64_sums(tile.plan.problem, along.axis);
  for (const bool interior : {true, false}) {
    MomentStep step = common;
    kernel.lanes = along.list_stretches(kernel.sums_in_float64, interior, step, tile.program);
    if (!kernel.lanes) continue;
    const int64_t pieces = pieces_for(kernel, tile);
    if (pieces > 1 && step.stretches->repeats.count == 1 && step.rows.count >= pieces)
      repeat_over_rows(step, tile.program);
    const Loop& repeats = step.stretches->repeats;
    kernel.in_pieces = pieces > 1 && repeats.count >= pieces;
    step.src_gap = repeats.src_pitch, step.dst_gap = repeats.dst_pitch;
    add_call(kernel.in_pieces ? "strided moments"
             : is_long        ? "long moments"
                              : "short moments",
             kernel, step, tile);
  }
}

// With few lanes, the interior of each row is cut into pieces, which fill the vectors instead.
void scan(const MomentAxis& along, MomentStep step, MomentKernel kernel, const Tile& tile) {
  kernel.kind = MomentKernel::kScan;
  const auto add = [&](const char* name, Range part) {
    if (!part.size()) return;
    const int64_t strip = kernel.lanes > 1 ? kMomentStripVectors : 1;
    const int64_t sums = tile.plan.problem.moments->count() * strip * tile.isa.vector_bytes;
    const int64_t most = along.list_groups(part, step, tile.program);
    step.lower = tile.program.reserve(kFirstScratch + tile.plan.steps.size(), most * sums);
    add_call(name, kernel, step, tile);
  };
  const Range all = along.results, interior = along.interior();
  const int64_t pieces = pieces_for(kernel, tile), each = interior.size() / pieces;
  // Each piece reads a whole window before its first result, so short ones would gain nothing.
  if (pieces == 1 || 2 * each < most_taps(along.axis, true)) return add("scanned moments", all);
  add("scanned moments", {all.begin, interior.begin});
  add("scanned moments", {interior.begin + pieces * each, all.end});
  step.src_gap = each * along.axis.stride * along.src_pitch, step.dst_gap = each * along.dst_pitch;
  kernel.in_pieces = true;
  add("moments in pieces", {interior.begin, interior.begin + each});
}

void pool_moments(int d, const Views& src, const Views& dst, bool is_padded, const Tile& tile) {
  const Problem& problem = tile.plan.problem;
  const Axis& axis = problem.axes[d];
  const Layout layout(dst[0], src[0], d);
  const MomentAxis along{axis,        tile.maps[d].results(), tile.maps[d].sources().begin,
                         is_padded,   src[0].pitches[d],      dst[0].pitches[d],
                         layout.lanes};
  if (is_padded) pad_rows(along, d, src, tile);
  MomentStep step{};
  for (size_t m = 0; m < src.size(); ++m) step.src[m] = src[m].place;
  for (size_t m = 0; m < dst.size(); ++m) step.dst[m] = dst[m].place;
  step.rows = layout.keep_rows(src[0], dst[0], tile.program);
  step.ddof = problem.moments->ddof;
  if (step.ddof && is_last_pooled(tile.plan, d))
    step.effective_taps = keep(effective_taps_of(layout, tile), tile.program);
  MomentKernel kernel{MomentKernel::kDirect,
                      dst[0].dtype,
                      problem.moments->inputs,
                      src.size() == dst.size(),
                      dst[0].dtype == DType::kF64 || needs_float64_sums(problem, axis),
                      layout.lanes};
  kernel.is_box = !axis.taper;
  is_scanned(tile.plan, d) ? scan(along, step, kernel, tile)
                           : sum_each_window(along, step, kernel, tile);
}

}  // namespace

void plan_moments(const Tile& tile) {
  const Plan& plan = tile.plan;
  const Moments& moments = *plan.problem.moments;
  Views src;
  for (int i = 0; i < moments.inputs; ++i) src.push_back(tile.view_of(operand_buffer(i)));
  bool is_padded = false;
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const Step& step = plan.steps[s];
    const int count = step.role == Role::kPrologue ? moments.inputs : moments.count();
    Views dst;
    bool pads_next = false;
    if (s + 1 == plan.steps.size()) {
      for (int m = 0; m < count; ++m) dst.push_back(tile.view_of(result_buffer(moments, m)));
    } else {
      const int next = plan.steps[s + 1].begin;
      const Range cells = tile.maps[next].sources();
      pads_next = cells.size() && wants_padded_rows(plan, next);
      const Range reach = pads_next ? counted_reach(tile, next) : cells;
      const int64_t before = std::max<int64_t>(cells.begin - reach.begin, 0);
      std::vector<int64_t> extents = tile.extents_after(step, src[0]);
      extents[next] += before + std::max<int64_t>(reach.end - cells.end, 0);
      for (const View& view : arrays_in_buffer(s, count, extents, tile))
        dst.push_back(view.part(next, before, cells.size()));
    }
    if (step.role != Role::kPool) {
      for (int m = 0; m < count; ++m) tile.copy(src[m], dst[m]);
    } else if (!dst[0].empty()) {
      pool_moments(step.begin, src, dst, is_padded, tile);
    }
    src = dst, is_padded = pads_next;
  }
}

}  // namespace jaxpool::cpu
