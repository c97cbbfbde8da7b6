// One thread's state while it makes tiles of a schedule.
#pragma once

#include <cfenv>

#include "cpu/runtime/buffer.h"
#include "cpu/schedule/schedule.h"

namespace jaxpool::cpu {

// In the type of the sums, as kernel.h names them. Null unless the problem is weighted.
struct Weights {
  const void *before, *after, *fill;
  double scale = 1;  // a power of two, by which both kinds of weights are multiplied
};

class Worker {
 public:
  // Throws std::bad_alloc if it cannot get its buffers.
  Worker(const Schedule& schedule, const void* operand, void* result, Weights weights = {})
      : schedule_(schedule),
        operand_(operand),
        result_(result),
        weights_(weights),
        narrow_scale_(weights.scale),
        start_(schedule.cuts.size()),
        buffers_(kFirstScratch) {
    const bool is_wide = schedule.plan.problem.dtype == DType::kF64;
    buffers_[kWeightScale] = is_wide ? at(&weights_.scale, 0) : at(&narrow_scale_, 0);
    buffers_[kTileStart] = at(start_.data(), 0);
    buffers_[kFill] = at(weights.fill, 0);
    for (int64_t bytes : schedule.scratch) buffers_.push_back(scratch_.emplace_back(bytes).get());
  }

  void run(int64_t tile) noexcept {
    Schedule::Cut sum{};
    for (size_t d = start_.size(); d-- > 0;) {
      const int64_t count = schedule_.cuts[d].size(), index = count > 1 ? tile % count : 0;
      const Schedule::Cut& cut = schedule_.cuts[d][index];
      start_[d] = index * schedule_.plan.tile[d];
      if (count > 1) tile /= count;
      sum = {sum.src + cut.src, sum.dst + cut.dst, sum.kind + cut.kind, sum.before + cut.before,
             sum.after + cut.after};
    }
    buffers_[kOperand] = at(operand_, sum.src), buffers_[kResult] = at(result_, sum.dst);
    buffers_[kBefore] = at(weights_.before, sum.before),
    buffers_[kAfter] = at(weights_.after, sum.after);
    const std::vector<Schedule::Call>& calls = schedule_.kinds[sum.kind];
    for (const Schedule::Call& call : calls) {
      // What underflows in the last step of a weighted mean is the result itself, and no loss.
      const bool finishes = weights_.before && &call == &calls.back();
      const bool was_clear = finishes && !std::fetestexcept(FE_UNDERFLOW);
      call.run(call.arguments, buffers_.data());
      if (was_clear && std::fetestexcept(FE_UNDERFLOW)) std::feclearexcept(FE_UNDERFLOW);
    }
  }

  Worker(const Worker&) = delete;  // its buffers point into it

 private:
  static char* at(const void* data, int64_t bytes) {
    return static_cast<char*>(const_cast<void*>(data)) + bytes;
  }

  const Schedule& schedule_;
  const void* operand_;
  void* result_;
  Weights weights_;
  float narrow_scale_;
  std::vector<int64_t> start_;
  std::vector<Buffer> scratch_;
  std::vector<char*> buffers_;
};

}  // namespace jaxpool::cpu
