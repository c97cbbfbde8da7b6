// The hardware's own prefetcher stops at the end of each page, and loses its streams whenever a
// tile changes steps. So a plan of one step fetches a little ahead of its own loads and stores, and
// a plan of several fetches its next tile.
#pragma once

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// Through integers, since the result may lie in another buffer or in none.
JAXPOOL_INLINE const char* shifted(const void* at, int64_t bytes) {
  return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(at) + bytes);
}

template <int kBytes>
JAXPOOL_INLINE void prefetch(const void* at, int64_t ahead) {
  unroll<(kBytes + 63) / 64>(
      [&](auto i) JAXPOOL_LAMBDA { __builtin_prefetch(shifted(at, ahead + 64 * i)); });
}

// Spreads the fetching of the next tile over the work on this one.
class Pacer {
 public:
  JAXPOOL_INLINE explicit Pacer(Lookahead* ahead) : ahead_(*ahead), due_(ahead->due) {}
  JAXPOOL_INLINE ~Pacer() { ahead_.due = due_; }

  // `work` is about the number of vectors loaded and stored since the last call.
  JAXPOOL_INLINE void did(int64_t work) {
    for (due_ -= work; __builtin_expect(due_ < 0, false); due_ += ahead_.interval) {
      const int64_t burst = ahead_.bursts++;
      if (burst >= ahead_.all_bursts) continue;
      const uintptr_t at =
          (burst < ahead_.src_bursts ? ahead_.src : ahead_.dst) + burst * kBurstBytes;
      unroll<kBurstBytes / 64>([&](auto i) JAXPOOL_LAMBDA {
        __builtin_prefetch(reinterpret_cast<const void*>(at + 64 * i), 0, 2);
      });
    }
  }

 private:
  Lookahead& ahead_;
  int64_t due_;
};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
