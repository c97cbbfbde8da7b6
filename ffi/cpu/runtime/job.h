// One call, shared among threads.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <optional>

#include "cpu/runtime/worker.h"

namespace jaxpool::cpu {

// Each thread works through a share of the tiles in order, which keeps its streams long, and then
// helps with the others' shares. Nobody waits for anybody: the caller may itself be running on the
// thread pool, so blocking could starve it.
class Job {
 public:
  // Called once, by the thread that finishes last. It learns of any exception, and whether a number
  // overflowed or underflowed on the way.
  using Done = std::function<void(std::exception_ptr, bool left_range)>;

  Job(std::shared_ptr<const Schedules> schedules, const Addresses& arrays, int64_t most_threads,
      Done done);

  int64_t threads() const { return shares_.size(); }

  // One call is enough to finish the job. `thread` is below `threads()`.
  void work(int64_t thread) noexcept;

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void run(std::optional<Worker>& worker, size_t schedule, int64_t begin, int64_t end) noexcept;
  void finish() noexcept;

  std::shared_ptr<const Schedules> schedules_;
  Addresses arrays_;
  std::optional<Buffer>
      parts_;  // the first plan's result and the second's operand, if there are two
  std::vector<Share> shares_;
  int64_t claim_;  // the tiles that a thread takes at once
  std::atomic<int64_t> unfinished_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  std::atomic<int> range_flags_ = 0;  // of <cfenv>, from all threads
  Done done_;
};

}  // namespace jaxpool::cpu
