// One thread's state while it makes tiles of a schedule.
#pragma once

#include "cpu/buffer.h"
#include "cpu/schedule.h"

namespace jaxpool::cpu {

// In the type of the sums, as kernel.h names them. Null unless the problem is weighted.
struct Weights {
  const void *before, *after, *fill;
};

class Worker {
 public:
  // Throws std::bad_alloc if it cannot get its buffers.
  Worker(const Schedule& schedule, const void* operand, void* result, Weights weights = {})
      : schedule_(schedule),
        operand_(operand),
        result_(result),
        weights_(weights),
        buffers_(kFirstScratch) {
    buffers_[kFill] = at(weights.fill, 0);
    for (int64_t bytes : schedule.scratch) buffers_.push_back(scratch_.emplace_back(bytes).get());
  }

  void run(int64_t tile) noexcept {
    Schedule::Cut sum{};
    for (auto cuts = schedule_.cuts.rbegin(); cuts != schedule_.cuts.rend(); ++cuts) {
      const int64_t count = cuts->size();
      const Schedule::Cut& cut = (*cuts)[count > 1 ? tile % count : 0];
      if (count > 1) tile /= count;
      sum = {sum.src + cut.src, sum.dst + cut.dst, sum.kind + cut.kind, sum.before + cut.before,
             sum.after + cut.after};
    }
    buffers_[kOperand] = at(operand_, sum.src), buffers_[kResult] = at(result_, sum.dst);
    buffers_[kBefore] = at(weights_.before, sum.before),
    buffers_[kAfter] = at(weights_.after, sum.after);
    for (const auto& call : schedule_.kinds[sum.kind]) call.run(call.arguments, buffers_.data());
  }

 private:
  static char* at(const void* data, int64_t bytes) {
    return static_cast<char*>(const_cast<void*>(data)) + bytes;
  }

  const Schedule& schedule_;
  const void* operand_;
  void* result_;
  Weights weights_;
  std::vector<Buffer> scratch_;
  std::vector<char*> buffers_;
};

}  // namespace jaxpool::cpu
