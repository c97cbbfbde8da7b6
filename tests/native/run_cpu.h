// Runs a CPU job to its end.
#pragma once

#include <exception>
#include <thread>
#include <vector>

#include "cpu/runtime/job.h"
#include "cpu/runtime/rescaling.h"
#include "harness.h"

namespace jaxpool::test {

inline cpu::Addresses addresses_of(DType dtype, const void* operand, void* result, Weights w) {
  return {operand, result, w[0], w[1], w[2], cpu::usual_factor_scale(dtype)};
}

// The calling thread takes the last share, so that even a small job starts in the middle.
inline void run_cpu(std::shared_ptr<const cpu::Schedules> schedules, const void* operand,
                    void* result, int64_t threads, Weights weights) {
  std::exception_ptr failure;
  const DType dtype = schedules->front().plan.problem.dtype;
  cpu::Job job(schedules, addresses_of(dtype, operand, result, weights), threads,
               [&](std::exception_ptr error, bool) { failure = error; });
  std::vector<std::thread> helpers;
  for (int64_t i = 0; i + 1 < job.threads(); ++i) helpers.emplace_back([&job, i] { job.work(i); });
  job.work(job.threads() - 1);
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace jaxpool::test
