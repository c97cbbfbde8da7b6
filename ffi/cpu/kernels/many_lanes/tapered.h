// What the kernels for tapered windows share.
#pragma once

#include "cpu/kernels/support/blocks.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The taps of one result that lie on sources, in the order of those.
class TapReader {
 public:
  TapReader() = default;
  TapReader(const Windows& w, int64_t result) : w_(&w), origin_(result / w.period * w.shift) {
    if (!w.spans[result].count) return;
    const Phase& phase = w.phases[result % w.period];
    tap_ = phase.taps, end_ = tap_ + phase.count;
    while (tap_ < end_ && source() < 0) ++tap_;
    while (tap_ < end_ && origin_ + end_[-1].offset >= w.sources) --end_;
  }

  bool is_done() const { return tap_ == end_; }
  // The next tap's source, before any border is mapped to its cell. It is INT64_MAX after the last.
  int64_t source() const { return is_done() ? INT64_MAX : origin_ + tap_->offset; }
  // Returns the next tap, with the cell that it really reads and its whole weight.
  Tap take() {
    const int64_t at = source();
    return {w_->map ? w_->map[at] : at, tap_++->weight * (w_->weights ? w_->weights[at] : 1)};
  }

 private:
  const Windows* w_ = nullptr;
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
