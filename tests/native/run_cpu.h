// Runs a CPU job to its end.
#pragma once

#include <exception>
#include <thread>
#include <vector>

#include "cpu/runtime/isa.h"
#include "cpu/runtime/job.h"
#include "cpu/runtime/rescaling.h"
#include "harness.h"

namespace jaxpool::cpu {
extern const InstructionSet wide_kernels;
}

namespace jaxpool::test {

inline cpu::Addresses addresses_of(DType dtype, const void* operand, void* result, Weights w) {
  return {operand, result, w[0], w[1], w[2], cpu::usual_factor_scale(dtype)};
}

// Any tiles must give the right values, and small arrays would otherwise have only one.
inline void cut_at_random(cpu::Plan& plan, Random& random) {
  for (size_t d = 0; d < plan.tile.size(); ++d) {
    const int64_t results = plan.problem.results(plan.problem.axes[d]);
    if (random.one_in(2)) plan.tile[d] = ceil_div(results, random.between(1, 7));
  }
}

// The calling thread takes the last share, so that even a small job starts in the middle.
inline void run_cpu(std::shared_ptr<const cpu::Schedules> schedules, const cpu::Addresses& arrays,
                    int64_t threads) {
  std::exception_ptr failure;
  cpu::Job job(schedules, arrays, threads,
               [&](std::exception_ptr error, bool) { failure = error; });
  std::vector<std::thread> helpers;
  for (int64_t i = 0; i + 1 < job.threads(); ++i) helpers.emplace_back([&job, i] { job.work(i); });
  job.work(job.threads() - 1);
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

inline void run_cpu(std::shared_ptr<const cpu::Schedules> schedules, const void* operand,
                    void* result, int64_t threads, Weights weights) {
  const DType dtype = schedules->front().plan.problem.dtype;
  run_cpu(schedules, addresses_of(dtype, operand, result, weights), threads);
}

// Those that this CPU has, and the generic 64-byte vectors where they are built.
inline std::vector<const cpu::InstructionSet*> tested_instruction_sets() {
  auto isas = cpu::available_instruction_sets();
#ifdef JAXPOOL_HAS_wide
  isas.push_back(&cpu::wide_kernels);
#endif
  return isas;
}

}  // namespace jaxpool::test
