#include "cpu/job.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cpu/worker.h"

namespace jaxpool::cpu {
namespace {

constexpr int64_t kBytesPerThread = 256 << 10;  // less is done before another thread wakes

int64_t useful_threads(const Plan& plan, int64_t most) {
  return std::max<int64_t>(std::min({most, plan.tiles, plan.problem.bytes() / kBytesPerThread}), 1);
}

}  // namespace

Job::Job(std::vector<Plan> plans, const void* operand, void* result, int64_t most_threads,
         std::function<void(std::exception_ptr)> done)
    : plans_(std::move(plans)),
      operand_(operand),
      sums_(result),
      result_(result),
      shares_(useful_threads(plans_[0], most_threads)),
      unfinished_(plans_[0].tiles),
      done_(std::move(done)) {
  const Plan& plan = plans_[0];
  if (plans_.size() > 1) {
    sums_ = parts_.reserve(plan.problem.result_elements() * size_of(plan.result_type));
  }
  for (int64_t i = 0; i < threads(); ++i) {
    shares_[i].next = plan.tiles * i / threads();
    shares_[i].end = plan.tiles * (i + 1) / threads();
  }
}

template <class F>
void Job::attempt(F f) {
  try {
    if (!failed_) f();
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

void Job::work(int64_t thread) noexcept {
  std::optional<Worker> worker;
  int64_t claimed = 0;
  for (int64_t i = 0; i < threads(); ++i) {
    Share& share = shares_[(thread + i) % threads()];
    for (int64_t tile; (tile = share.next++) < share.end; ++claimed) {
      attempt([&] {
        if (!worker) worker.emplace(plans_[0], operand_, sums_);
        worker->run(tile);
      });
    }
  }
  if (claimed == 0 || (unfinished_ -= claimed) > 0) return;
  if (plans_.size() > 1) {
    attempt([&] {
      worker.emplace(plans_[1], sums_, result_);
      for (int64_t tile = 0; tile < plans_[1].tiles; ++tile) worker->run(tile);
    });
  }
  done_(error_);
}

}  // namespace jaxpool::cpu
