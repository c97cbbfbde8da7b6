// Finds the results between the borders, which kernels can treat all alike.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The longest run of whole periods around the middle whose windows and factors recur.
struct Interior {
  int64_t begin, end;

  explicit Interior(const Windows& w) : begin(max(w.results - w.period, 0) / 2), end(begin) {
    while (end + w.period < w.results && recurs(w, end, end + w.period, w.shift)) ++end;
    while (end > begin && begin > 0 && recurs(w, begin - 1, begin - 1 + w.period, w.shift)) --begin;
    end = min(begin + ((end - begin) / w.period + 1) * w.period, w.results);
  }

  // Plans the results outside the run, with enough of their neighbours to fill a vector.
  void plan_borders(const Block& block, Planner plan, Program& program) const {
    const int64_t all = block.along.results,
                  least = min(ceil_div(width_of(block), block.lanes), all);
    if (begin > 0) plan(part_of(block, 0, max(begin, least)), program);
    if (end < all) plan(part_of(block, min(end, all - least), all), program);
  }

  // Plans each plane as a block whose planes are the periods, and then the borders.
  void plan_periods(const Block& block, Planner plan, Program& program) const {
    const Windows& w = block.along;
    assert((end - begin) % w.period == 0);
    const Loop periods{(end - begin) / w.period, w.shift * w.src_pitch, w.period * w.dst_pitch};
    for (int64_t plane = 0; plane < block.planes.count; ++plane)
      plan(within_plane(part_of(block, begin, begin + w.period), plane, periods), program);
    plan_borders(block, plan, program);
  }
};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
