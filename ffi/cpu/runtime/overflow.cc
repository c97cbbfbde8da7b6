#include "cpu/runtime/overflow.h"

#include <cmath>

#include "cpu/runtime/isa.h"

namespace jaxpool::cpu {
namespace {

// This is more than the weights of any sum add up to. Small numbers that it flushes to zero are
// negligible in a sum that had overflowed.
constexpr double kScale = 0x1p64;

}  // namespace

bool can_overflow_early(const Problem& problem) {
  const bool has_wide_range = !is_byte(problem.dtype) && problem.dtype != DType::kF16;
  return has_wide_range && !problem.weighted && !problem.moments &&
         (problem.backward || problem.by_area);
}

void mend_overflow(const Schedules& schedules, Addresses arrays) {
  const void* const operand = arrays[kOperand];
  void* const result = const_cast<void*>(arrays[kResult]);
  const Problem& problem = schedules.front().plan.problem;
  const DType dtype = problem.dtype;
  const auto read = instruction_set().read;
  const auto write = instruction_set().write;
  Buffer scaled(problem.source_elements() * size_of(dtype));
  for (int64_t i = 0; i < problem.source_elements(); ++i)
    write(dtype, scaled.get(), i, read(dtype, operand, i) / kScale);

  for (const Schedule& schedule : schedules) {
    Buffer pooled(schedule.plan.problem.result_elements() * size_of(schedule.plan.result_type()));
    arrays[kOperand] = scaled.get(), arrays[kResult] = pooled.get();
    Worker worker(schedule, arrays);
    for (int64_t tile = 0; tile < schedule.tiles; ++tile) worker.run(tile);
    scaled.swap(pooled);
  }
  for (int64_t i = 0; i < schedules.back().plan.problem.result_elements(); ++i) {
    if (!std::isfinite(read(dtype, result, i)))
      write(dtype, result, i, read(dtype, scaled.get(), i) * kScale);
  }
}

}  // namespace jaxpool::cpu
