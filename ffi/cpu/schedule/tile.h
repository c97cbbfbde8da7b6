// One kind of tile, while its kernel calls are being planned.
#pragma once

#include "cpu/schedule/long_borders.h"

namespace jaxpool::cpu {

struct Tile {
  const Plan& plan;
  const std::vector<AxisMap>& maps;  // its place along each axis
  const InstructionSet& isa;
  Program& program;

  // Its part of one of the call's arrays.
  View view_of(int64_t buffer) const {
    const Array& array = plan.arrays[buffer];
    View view{{buffer, 0}, array.dtype, {}, array.pitches};
    for (const AxisMap& map : maps)
      view.extents.push_back((array.follows_results ? map.results() : map.sources()).size());
    return view;
  }

  // The extents of what `step` makes of `src`.
  std::vector<int64_t> extents_after(const Step& step, const View& src) const {
    std::vector<int64_t> extents = src.extents;
    for (int d = step.begin; d < step.end; ++d) extents[d] = maps[d].results().size();
    return extents;
  }

  // Plans a copy, which converts between the two dtypes and divides by nothing.
  void copy(const View& src, const View& dst) const { pool({Role::kPrologue}, src, dst); }

  // Plans a step with the kernels of the table.
  void pool(const Step& step, const View& src, const View& dst) const {
    if (dst.empty()) return;
    const bool is_long =
        maps[step.begin].meets_border() && Borders{plan.problem.axes[step.begin]}.are_long();
    is_long ? plan_long_borders(plan, maps, step, src, dst, isa, program)
            : plan_step(plan, maps, step, src, dst, isa, program);
  }
};

}  // namespace jaxpool::cpu
