#include "cpu/runtime/job.h"

#include <algorithm>
#include <cfenv>

#include "cpu/runtime/overflow.h"

namespace jaxpool::cpu {
namespace {

constexpr int64_t kBytesPerThread = 256 << 10;  // less is done before another thread wakes
constexpr int64_t kBytesPerClaim = 64 << 10;    // each claim waits for the stores before it
constexpr int kRangeFlags = FE_OVERFLOW | FE_UNDERFLOW;

int64_t useful_threads(const Schedule& schedule, int64_t most) {
  const int64_t bytes = schedule.plan.problem.bytes();
  return std::max<int64_t>(std::min({most, schedule.tiles, bytes / kBytesPerThread}), 1);
}

}  // namespace

Job::Job(std::shared_ptr<const Schedules> schedules, const Addresses& arrays, int64_t most_threads,
         Done done)
    : schedules_(std::move(schedules)),
      arrays_(arrays),
      shares_(useful_threads(schedules_->front(), most_threads)),
      done_(std::move(done)) {
  const Plan& plan = schedules_->front().plan;
  const int64_t tiles = unfinished_ = schedules_->front().tiles;
  claim_ = ceil_div(tiles, ceil_div(plan.problem.bytes(), kBytesPerClaim));
  if (schedules_->size() > 1)
    parts_.emplace(plan.problem.result_elements() * size_of(plan.result_type()));
  for (int64_t i = 0; i < threads(); ++i) {
    shares_[i].next = tiles * i / threads();
    shares_[i].end = tiles * (i + 1) / threads();
  }
}

void Job::run(std::optional<Worker>& worker, size_t schedule, int64_t begin, int64_t end) noexcept {
  if (failed_) return;
  try {
    if (!worker) {
      Addresses arrays = arrays_;
      if (parts_) arrays[schedule ? kOperand : kResult] = parts_->get();
      worker.emplace((*schedules_)[schedule], arrays);
    }
    if (std::fetestexcept(kRangeFlags)) std::feclearexcept(kRangeFlags);
    for (int64_t tile = begin; tile < end; ++tile) worker->run(tile);
    if (const int flags = std::fetestexcept(kRangeFlags)) range_flags_ |= flags;
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

void Job::work(int64_t thread) noexcept {
  std::optional<Worker> worker;
  int64_t claimed = 0;
  for (int64_t i = 0; i < threads(); ++i) {
    Share& share = shares_[(thread + i) % threads()];
    for (int64_t begin; (begin = share.next.fetch_add(claim_)) < share.end;) {
      const int64_t end = std::min(begin + claim_, share.end);
      run(worker, 0, begin, end);
      claimed += end - begin;
    }
  }
  if (claimed == 0 || (unfinished_ -= claimed) > 0) return;
  worker.reset();
  if (schedules_->size() > 1) run(worker, 1, 0, schedules_->back().tiles);
  finish();
}

void Job::finish() noexcept {
  try {
    if (!failed_ && (range_flags_ & FE_OVERFLOW) &&
        can_overflow_early(schedules_->front().plan.problem))
      mend_overflow(*schedules_, arrays_);
  } catch (...) {
    error_ = std::current_exception();
  }
  done_(error_, range_flags_ != 0);
}

}  // namespace jaxpool::cpu
