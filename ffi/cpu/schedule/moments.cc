#include "cpu/schedule/moments.h"

#include <utility>

#include "cpu/plan/moments.h"
#include "cpu/schedule/moment_windows.h"

namespace jaxpool::cpu {
namespace {

using Views = std::vector<View>;

// Room for several arrays of sums in one buffer. They start in different sets of the cache.
Views arrays_in_buffer(int64_t buffer, int count, const std::vector<int64_t>& extents,
                       const Tile& tile) {
  constexpr int64_t kPage = 4096, kStagger = 13 * 64;
  Views views(count, in_buffer(buffer, extents, tile.plan, tile.program));
  const int64_t bytes =
      (extents[0] * views[0].pitches[0] + views[0].slack) * size_of(views[0].dtype);
  const int64_t pitch = ceil_div(bytes, kPage) * kPage + kStagger;
  for (int i = 0; i < count; ++i) views[i].place.bytes = i * pitch;
  tile.program.reserve(views[0].place.buffer, (count - 1) * pitch + bytes);
  return views;
}

// Sorts the axes of two arrays. The lanes are those after axis `pooled` that are contiguous in
// both, and the rows are all the others but that one.
struct Layout {
  int64_t lanes = 1;
  std::vector<int> row_axes;

  Layout(const View& a, const View& b, int pooled = -1) {
    int d = a.extents.size() - 1;
    for (; d > pooled && (a.extents[d] == 1 || (a.pitches[d] == lanes && b.pitches[d] == lanes));
         --d)
      lanes *= a.extents[d];
    for (; d >= 0; --d) {
      if (d != pooled) row_axes.push_back(d);
    }
  }

  std::vector<int64_t> rows_of(const View& view) const {
    return starts_of(row_axes, view.extents, view.pitches);
  }

  Rows keep_rows(const View& src, const View& dst, Program& program) const {
    const std::vector<int64_t> starts = rows_of(dst);
    return {keep(rows_of(src), program), keep(starts, program),
            static_cast<int64_t>(starts.size())};
  }
};

template <class Arguments>
void add_call(const char* name, const MomentKernel& kernel, const Arguments& arguments,
              const Tile& tile) {
  tile.program.note(name);
  tile.program.add(tile.isa.moment_kernel(kernel), &arguments, sizeof arguments);
}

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
    for (int64_t lane = 0; lane < along.lanes; ++lane) {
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

// With few lanes, the interior of each row is cut into pieces, which fill the vectors instead.
void scan(const MomentAxis& along, MomentStep step, MomentKernel kernel, const Tile& tile) {
  const auto add = [&](const char* name, Range part, MomentKernel::Kind kind) {
    if (!part.size()) return;
    const int64_t strip = kernel.lanes > 1 ? kMomentStripVectors : 1;
    const int64_t sums = tile.plan.problem.moments->count() * strip * tile.isa.vector_bytes;
    const int64_t most = along.list_groups(part, step, tile.program);
    step.lower = tile.program.reserve(kFirstScratch + tile.plan.steps.size(), most * sums);
    kernel.kind = kind;
    add_call(name, kernel, step, tile);
  };
  const Range all = along.results, interior = along.interior();
  const int64_t pieces = tile.isa.vector_bytes / sizeof(double), each = interior.size() / pieces;
  if (2 * along.lanes > pieces || !kernel.sums_in_float64 || 2 * each < most_taps(along.axis, true))
    return add("scanned moments", all, MomentKernel::kScan);
  add("scanned moments", {all.begin, interior.begin}, MomentKernel::kScan);
  add("scanned moments", {interior.begin + pieces * each, all.end}, MomentKernel::kScan);
  step.src_gap = each * along.axis.stride * along.src_pitch, step.dst_gap = each * along.dst_pitch;
  add("moments in pieces", {interior.begin, interior.begin + each}, MomentKernel::kScanPieces);
}

void pool_moments(int d, const Views& src, const Views& dst, bool is_padded, const Tile& tile) {
  const Problem& problem = tile.plan.problem;
  const Axis& axis = problem.axes[d];
  const Layout layout(dst[0], src[0], d);
  const MomentAxis along{axis,        tile.maps[d].results(), tile.maps[d].sources().begin,
                         is_padded,   src[0].pitches[d],      dst[0].pitches[d],
                         layout.lanes};
  if (is_padded) {
    const int64_t lanes = src[0].pitches[d];
    pad_rows({axis, along.results, along.first_source, true, lanes, lanes, lanes}, d, src, tile);
  }
  MomentStep step{};
  for (size_t m = 0; m < src.size(); ++m) step.src[m] = src[m].place;
  for (size_t m = 0; m < dst.size(); ++m) step.dst[m] = dst[m].place;
  step.rows = layout.keep_rows(src[0], dst[0], tile.program);
  const std::vector<Step>& steps = tile.plan.steps;
  step.ddof = problem.moments->ddof;
  if (step.ddof && steps.end()[steps.back().role == Role::kPool ? -1 : -2].pools(d))
    step.effective_taps = keep(effective_taps_of(layout, tile), tile.program);
  MomentKernel kernel{MomentKernel::kDirect,
                      dst[0].dtype,
                      problem.moments->inputs,
                      src.size() == dst.size(),
                      dst[0].dtype == DType::kF64 || needs_float64_sums(axis),
                      layout.lanes};
  kernel.is_box = !axis.taper;
  if (is_scanned(tile.plan, d)) return scan(along, step, kernel, tile);
  for (const bool interior : {true, false}) {
    kernel.lanes = along.list_stretches(kernel.sums_in_float64, interior, step, tile.program);
    if (kernel.lanes)
      add_call(needs_float64_sums(axis) ? "long moments" : "short moments", kernel, step, tile);
  }
}

// Plans `GradientTerms`, with the factors 2 * sign and sign.
void add_terms(const View& dst, const View* base, const View& own, const View& of_own,
               const View& other, const View& of_other, double sign, double scale,
               const Tile& tile) {
  if (dst.empty()) return;
  // `dst` is laid out either like `own` or like a buffer, so two of the three settle the lanes.
  const Layout layout(dst, dst.pitches == own.pitches ? of_own : own);
  const std::vector<int64_t> rows = layout.rows_of(dst);
  const GradientTerms terms{dst.place,
                            (base ? *base : of_own).place,
                            own.place,
                            of_own.place,
                            other.place,
                            of_other.place,
                            2 * sign,
                            sign,
                            scale,
                            base != nullptr,
                            layout.lanes,
                            keep(rows, tile.program),
                            keep(layout.rows_of(of_own), tile.program),
                            keep(layout.rows_of(own), tile.program),
                            static_cast<int64_t>(rows.size())};
  const MomentKernel kernel{MomentKernel::kGradientTerms,
                            dst.dtype,
                            tile.plan.problem.moments->inputs,
                            false,
                            false,
                            layout.lanes};
  add_call("moment gradients", kernel, terms, tile);
}

}  // namespace

void plan_moments(const Tile& tile) {
  const Plan& plan = tile.plan;
  const Moments& moments = *plan.problem.moments;
  Views src;
  for (int i = 0; i < moments.inputs; ++i) src.push_back(tile.view_of(operand_buffer(i)));
  bool is_padded = false;
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const Step step = plan.steps[s];  // as a copy it is not the plan's last, so nothing is divided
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
      for (int m = 0; m < count; ++m) tile.pool(step, src[m], dst[m]);
    } else if (!dst[0].empty()) {
      pool_moments(step.begin, src, dst, is_padded, tile);
    }
    src = dst, is_padded = pads_next;
  }
}

// With P' for the transposed pooling and g for the cotangents, the gradient in x is
// P'(g_mean - 2 mean_x g_variance - mean_y g_covariance) + 2 x P'g_variance + y P'g_covariance.
void plan_moment_gradients(const Tile& tile) {
  const Plan& plan = tile.plan;
  const Moments& moments = *plan.problem.moments;
  const int inputs = moments.inputs, gradients = moments.gradients;
  const auto operand = [&](int i) { return tile.view_of(operand_buffer(i)); };
  // The cotangents, in the order of the operands. The prologue replaces those of the means.
  Views arrays;
  for (int i = 2 * inputs; i < moments.operands(); ++i) arrays.push_back(operand(i));
  const Views centred = arrays_in_buffer(0, gradients, arrays[0].extents, tile);
  for (int g = 0; g < gradients; ++g) {
    add_terms(centred[g], moments.reads_of_means ? &arrays[2 * g] : nullptr, operand(inputs + g),
              arrays[2 * g + 1], operand(2 * inputs - 1 - g), arrays.back(), -1, 1, tile);
    arrays[2 * g] = centred[g];
  }

  // Each array goes through all the steps in turn, so only the last needs room for them all.
  const size_t last = plan.steps.size() - 2;
  const Views pooled =
      arrays_in_buffer(std::max<size_t>(last, 1), arrays.size(), operand(0).extents, tile);
  for (size_t a = 0; a < arrays.size(); ++a) {
    View src = arrays[a];
    if (last == 0) tile.pool(Step{Role::kPrologue}, src, pooled[a]);
    for (size_t s = 1; s <= last; ++s) {
      const Step& step = plan.steps[s];
      const View dst =
          s == last ? pooled[a] : in_buffer(s, tile.extents_after(step, src), plan, tile.program);
      tile.pool(step, src, dst);
      src = dst;
    }
  }
  for (int g = 0; g < gradients; ++g) {
    add_terms(tile.view_of(result_buffer(moments, g)), &pooled[2 * g], operand(g),
              pooled[2 * g + 1], operand(inputs - 1 - g), pooled.back(), 1,
              1 / uniform_divisor(plan.problem), tile);
  }
}

}  // namespace jaxpool::cpu
