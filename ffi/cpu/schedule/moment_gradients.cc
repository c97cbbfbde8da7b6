// With P' for the transposed pooling and g for the cotangents, the gradient in x is
// P'(g_mean - 2 mean_x g_variance - mean_y g_covariance) + 2 x P'g_variance + y P'g_covariance.

#include "cpu/plan/moments.h"
#include "cpu/schedule/moment_arrays.h"
#include "cpu/schedule/moments.h"

namespace jaxpool::cpu {
namespace {

// An array for each cotangent of the call, in their order. Those that count as 0 are left out.
using Changes = std::vector<std::optional<View>>;

// Plans one side of the formula for the gradient in input `own`. `values` are the means going into
// the poolings, with a `sign` of -1, or else the inputs.
void add_terms(const View& dst, int own, const Views& values, const Changes& changes, double sign,
               double scale, const Tile& tile) {
  if (dst.empty()) return;
  GradientTerms terms{};
  MomentKernel kernel{MomentKernel::kGradientTerms, dst.dtype, 0};
  const View* like_changes = &dst;
  const auto add_product = [&](const View& value, const std::optional<View>& change,
                               double factor) {
    if (change)
      terms.products[kernel.inputs++] = {value.place, change->place, factor},
      like_changes = &*change;
  };
  add_product(values[own], changes[2 * own + 1], 2 * sign);
  if (values.size() == 2) add_product(values[1 - own], changes.back(), sign);
  if (const auto& base = changes[2 * own])
    terms.base = base->place, terms.has_base = true, like_changes = &*base;

  // The arrays lie in at most two ways: in a buffer, and in the call's own arrays.
  const Layout layout(dst, dst.pitches == values[0].pitches ? *like_changes : values[0]);
  const std::vector<int64_t> rows = layout.rows_of(dst);
  terms.dst = dst.place, terms.scale = scale, terms.lanes = kernel.lanes = layout.lanes;
  terms.dst_rows = keep(rows, tile.program), terms.row_count = rows.size();
  terms.value_rows = keep(layout.rows_of(values[0]), tile.program);
  terms.change_rows = keep(layout.rows_of(*like_changes), tile.program);
  if (!terms.has_base) terms.base = like_changes->place;
  add_call("moment gradients", kernel, terms, tile);
}

// Takes `src` through all the steps between the prologue and the epilogue.
void pool_through(View src, const View& dst, const Tile& tile) {
  const size_t last = tile.plan.steps.size() - 2;
  if (last == 0) tile.copy(src, dst);
  for (size_t s = 1; s <= last; ++s) {
    const Step& step = tile.plan.steps[s];
    const View to =
        s == last ? dst : in_buffer(s, tile.extents_after(step, src), tile.plan, tile.program);
    tile.pool(step, src, to);
    src = to;
  }
}

}  // namespace

void plan_moment_gradients(const Tile& tile) {
  const Moments& moments = *tile.plan.problem.moments;
  const auto operand = [&](int i) { return tile.view_of(operand_buffer(i)); };
  Views inputs, means;
  for (int i = 0; i < moments.inputs; ++i)
    inputs.push_back(operand(i)), means.push_back(operand(moments.inputs + i));
  Changes changes(arrays_between_steps(moments));
  for (size_t c = 0; c < changes.size(); ++c) {
    if (!(moments.zero_cotangents >> c & 1)) changes[c] = operand(2 * moments.inputs + c);
  }

  const Views centred = arrays_in_buffer(0, moments.gradients, means[0].extents, tile);
  for (int g = 0; g < moments.gradients; ++g) {
    add_terms(centred[g], g, means, changes, -1, 1, tile);
    changes[2 * g] = centred[g];
  }
  // Each array goes through all the steps in turn, so only the last step needs room for them all.
  const size_t last = std::max<size_t>(tile.plan.steps.size() - 2, 1);
  const Views pooled = arrays_in_buffer(last, changes.size(), inputs[0].extents, tile);
  for (size_t c = 0; c < changes.size(); ++c) {
    if (changes[c]) pool_through(*changes[c], pooled[c], tile), changes[c] = pooled[c];
  }
  const double scale = 1 / uniform_divisor(tile.plan.problem);
  for (int g = 0; g < moments.gradients; ++g)
    add_terms(tile.view_of(result_buffer(moments, g)), g, inputs, changes, 1, scale, tile);
}

}  // namespace jaxpool::cpu
