// Runs a CPU job to its end.
#pragma once

#include <exception>
#include <thread>
#include <vector>

#include "cpu/runtime/job.h"

namespace jaxpool::test {

// The calling thread takes the last share, so that even a small job starts in the middle.
inline void run_cpu(std::shared_ptr<const cpu::Schedules> schedules, const void* operand,
                    void* result, int64_t threads, cpu::Weights weights = {}) {
  std::exception_ptr failure;
  cpu::Job job(
      schedules, operand, result, threads, [&](std::exception_ptr error, bool) { failure = error; },
      weights);
  std::vector<std::thread> helpers;
  for (int64_t i = 0; i + 1 < job.threads(); ++i) helpers.emplace_back([&job, i] { job.work(i); });
  job.work(job.threads() - 1);
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace jaxpool::test
