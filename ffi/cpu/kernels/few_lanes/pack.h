// What permute.cc uses of pack.cc, which is a variant of it.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// A slot is the place of one tap in a vector that pack.cc has picked.
constexpr int64_t kLeastSlots = 4;        // shorter windows are permuted as fast
constexpr double kSlotCost = 3;           // a slot takes a load, a pick and a step of halving
constexpr int64_t kLeastPackedCells = 8;  // with fewer cells in a vector, permuting is faster

// What permute.cc costs for each result, in unaligned loads, and whether pack.cc costs less.
struct Permuting {
  int64_t width, slots = kLeastSlots;  // a power of two that holds the longest window
  double plain_cost = 0;
  bool can_pack;

  explicit Permuting(const Block& block) : width(width_of(block)) {
    const Windows& w = block.along;
    // After a lone window on one lane, the next is that of the next plane, whatever the stride.
    const int64_t shift =
        w.results * block.lanes == 1 ? max(block.planes.src_pitch, w.shift) : w.shift;
    const double loads_of_tap =
        min(max(shift, w.period) * block.lanes, width * w.period) / double(width * w.period);
    for (const Span* span = w.spans; span < w.spans + w.results; ++span) {
      plain_cost += span->count * loads_of_tap / w.results;
      while (slots < span->count) slots *= 2;
    }
    can_pack = shift > w.period && block.lanes * kLeastPackedCells <= width &&
               slots * w.step * w.src_pitch <= width;
  }

  double packed_cost() const { return kSlotCost * slots / width; }
  bool packs() const { return can_pack && slots <= width && packed_cost() < plain_cost; }
  double cost() const { return packs() ? packed_cost() : plain_cost; }
};

// Plans `group` planes at a time. Returns false, having planned nothing, if the taps that should
// share a load lie too far apart.
bool plan_packed(const Block&, int64_t group, int64_t slots, Program&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
