// One thread's state while it makes tiles of a schedule.
#pragma once

#include "cpu/buffer.h"
#include "cpu/schedule.h"

namespace jaxpool::cpu {

class Worker {
 public:
  // Throws std::bad_alloc if it cannot get its buffers.
  Worker(const Schedule& schedule, const void* operand, void* result)
      : schedule_(schedule), operand_(operand), result_(result), buffers_(kFirstScratch) {
    for (int64_t bytes : schedule.scratch) buffers_.push_back(scratch_.emplace_back(bytes).get());
  }

  void run(int64_t tile) noexcept {
    Schedule::Cut sum{};
    for (auto cuts = schedule_.cuts.rbegin(); cuts != schedule_.cuts.rend(); ++cuts) {
      const int64_t count = cuts->size();
      const Schedule::Cut& cut = (*cuts)[count > 1 ? tile % count : 0];
      if (count > 1) tile /= count;
      sum = {sum.src + cut.src, sum.dst + cut.dst, sum.kind + cut.kind};
    }
    buffers_[kOperand] = static_cast<char*>(const_cast<void*>(operand_)) + sum.src;
    buffers_[kResult] = static_cast<char*>(result_) + sum.dst;
    for (const auto& call : schedule_.kinds[sum.kind]) call.run(call.arguments, buffers_.data());
  }

 private:
  const Schedule& schedule_;
  const void* operand_;
  void* result_;
  std::vector<Buffer> scratch_;
  std::vector<char*> buffers_;
};

}  // namespace jaxpool::cpu
