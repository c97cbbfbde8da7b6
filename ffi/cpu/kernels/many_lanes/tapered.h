// What the kernels for tapered windows share.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The taps of one result that lie on sources, in the order of those.
class TapReader {
 public:
  TapReader() = default;
  TapReader(const Windows& w, int64_t result) : origin_(result / w.period * w.shift) {
    if (!w.spans[result].count) return;
    const Phase& phase = w.phases[result % w.period];
    tap_ = phase.taps, end_ = tap_ + phase.count;
    while (tap_ < end_ && source() < 0) ++tap_;
    while (tap_ < end_ && origin_ + end_[-1].offset >= w.sources) --end_;
  }
  int64_t source() const { return tap_ < end_ ? origin_ + tap_->offset : INT64_MAX; }
  double take_weight() { return tap_++->weight; }

 private:
  int64_t origin_ = 0;
  const Tap *tap_ = nullptr, *end_ = nullptr;
};

// The most taps that any result of these windows has.
inline int64_t most_phase_taps(const Windows& w) {
  int64_t taps = 0;
  for (int64_t p = 0; p < min(w.period, w.results); ++p) taps = max(taps, w.phases[p].count);
  return taps;
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
