// One thread's state while it makes tiles of a schedule.
#pragma once

#include "cpu/runtime/buffer.h"
#include "cpu/schedule/schedule.h"

namespace jaxpool::cpu {

class Worker {
 public:
  // Throws std::bad_alloc if it cannot get its buffers.
  Worker(const Schedule& schedule, const Addresses& arrays)
      : schedule_(schedule),
        arrays_(arrays),
        start_(schedule.cuts.size()),
        buffers_(kFirstScratch) {
    buffers_[kTileStart] = reinterpret_cast<char*>(start_.data());
    for (int64_t bytes : schedule.scratch) buffers_.push_back(scratch_.emplace_back(bytes).get());
  }

  // Points each array's buffer at the tile, and makes the calls that are recorded for its kind.
  void run(int64_t tile) noexcept {
    const std::vector<Array>& arrays = schedule_.plan.arrays;
    for (size_t a = 0; a < arrays.size(); ++a)
      buffers_[a] = static_cast<char*>(const_cast<void*>(arrays_[a]));
    int64_t kind = 0;
    for (size_t d = start_.size(); d-- > 0;) {
      const int64_t count = schedule_.cuts[d].size();
      const Schedule::Cut& cut = schedule_.cuts[d][count > 1 ? tile % count : 0];
      if (count > 1) tile /= count;
      start_[d] = cut.first_result, kind += cut.kind;
      for (size_t a = 0; a < arrays.size(); ++a) {
        const int64_t first = arrays[a].follows_results ? cut.first_result : cut.first_source;
        buffers_[a] += first * arrays[a].pitches[d] * size_of(arrays[a].dtype);
      }
    }
    for (const Schedule::Call& call : schedule_.kinds[kind])
      call.run(call.arguments, buffers_.data());
  }

  Worker(const Worker&) = delete;  // its buffers point into it

 private:
  const Schedule& schedule_;
  Addresses arrays_;
  std::vector<int64_t> start_;
  std::vector<Buffer> scratch_;
  std::vector<char*> buffers_;
};

}  // namespace jaxpool::cpu
