#include "cpu/runtime/overflow.h"

#include <cmath>

#include "cpu/plan/moments.h"
#include "cpu/runtime/cache.h"
#include "cpu/runtime/isa.h"

namespace jaxpool::cpu {
namespace {

// This is more than the weights of any sum add up to. Small numbers that it flushes to zero are
// negligible in a sum that had overflowed.
constexpr double kScale = 0x1p64;

void run_alone(const Schedule& schedule, const Addresses& arrays) {
  Worker worker(schedule, arrays);
  for (int64_t tile = 0; tile < schedule.tiles; ++tile) worker.run(tile);
}

// Replaces each element of `result` that is not finite.
void replace_unbounded(const Problem& problem, const void* result, const Buffer& others,
                       double scale) {
  const DType dtype = problem.result_type();
  const InstructionSet& isa = instruction_set();
  for (int64_t i = 0; i < problem.result_elements(); ++i) {
    if (!std::isfinite(isa.read(dtype, result, i)))
      isa.write(dtype, const_cast<void*>(result), i, isa.read(dtype, others.get(), i) * scale);
  }
}

void mend_moments(Problem problem, const Addresses& arrays) {
  Moments& moments = *problem.moments;
  moments.always_in_float64 = true;
  Addresses again = arrays;
  std::vector<Buffer> results;
  for (int m = 0; m < moments.count(); ++m)
    again[result_buffer(moments, m)] =
        results.emplace_back(problem.result_elements() * size_of(problem.result_type())).get();
  run_alone(schedules_for(problem)->front(), again);
  for (int m = 0; m < moments.count(); ++m)
    replace_unbounded(problem, arrays[result_buffer(moments, m)], results[m], 1);
}

}  // namespace

bool can_overflow_early(const Problem& problem) {
  const bool has_wide_range = !is_byte(problem.dtype) && problem.dtype != DType::kF16;
  if (problem.moments) return has_wide_range && !problem.backward && problem.dtype != DType::kF64;
  return has_wide_range && !problem.weighted && (problem.backward || problem.by_area);
}

void mend_overflow(const Schedules& schedules, Addresses arrays) {
  const void* const operand = arrays[kOperand];
  const void* const result = arrays[kResult];
  const Problem& problem = schedules.front().plan.problem;
  if (problem.moments) return mend_moments(problem, arrays);
  const DType dtype = problem.dtype;
  const auto read = instruction_set().read;
  const auto write = instruction_set().write;
  Buffer scaled(problem.source_elements() * size_of(dtype));
  for (int64_t i = 0; i < problem.source_elements(); ++i)
    write(dtype, scaled.get(), i, read(dtype, operand, i) / kScale);

  for (const Schedule& schedule : schedules) {
    Buffer pooled(schedule.plan.problem.result_elements() * size_of(schedule.plan.result_type()));
    arrays[kOperand] = scaled.get(), arrays[kResult] = pooled.get();
    run_alone(schedule, arrays);
    scaled.swap(pooled);
  }
  replace_unbounded(schedules.back().plan.problem, result, scaled, kScale);
}

}  // namespace jaxpool::cpu
