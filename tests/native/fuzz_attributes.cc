// A libFuzzer target. Any call must be refused, or be planned safely and, if small, pooled rightly.

#include <fuzzer/FuzzedDataProvider.h>

#include <stdexcept>

#include "cpu/runtime/isa.h"
#include "harness.h"
#include "run_cpu.h"

using namespace jaxpool;

namespace {

// Mostly small, and else near a power of two.
int64_t number(FuzzedDataProvider& data) {
  const int style = data.ConsumeIntegral<uint8_t>();
  if (style < 200) return style - 8;
  const uint64_t power = uint64_t{1} << data.ConsumeIntegralInRange(0, 63);
  return static_cast<int64_t>((style % 2 ? power : -power) + data.ConsumeIntegral<int8_t>());
}

// Gives the last axis the number of windows that its attributes call for, or one more.
void make_consistent(Call& call, bool ceil_mode) {
  if (call.window.back() == 0) {
    call.stride.back() = call.dilation.back() = 1;
    call.pad_low.back() = call.pad_high.back() = 0;
  } else if (call.stride.back() > 0) {
    const __int128 room = __int128{call.operand_shape.back()} + call.pad_low.back() +
                          call.pad_high.back() -
                          (__int128{call.window.back()} - 1) * call.dilation.back() - 1;
    call.result_shape.back() = static_cast<int64_t>(room / call.stride.back() + 1 + ceil_mode);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  FuzzedDataProvider data(bytes, size);
  Call call{};
  call.dtype = static_cast<DType>(data.ConsumeIntegralInRange(0, 5));
  call.backward = data.ConsumeBool();
  call.count_include_pad = data.ConsumeBool();
  call.divisor = data.ConsumeBool() ? 0 : 3;
  if (data.ConsumeIntegral<uint8_t>() > 200) call.rounding = {number(data), data.ConsumeBool()};
  const auto lists = {&call.window, &call.stride, &call.dilation, &call.pad_low, &call.pad_high};
  for (int d = 0, rank = data.ConsumeIntegralInRange(0, 5); d < rank; ++d) {
    call.operand_shape.push_back(number(data));
    const bool pooled = data.ConsumeBool();
    call.result_shape.push_back(pooled ? number(data) : call.operand_shape.back());
    if (!pooled) continue;
    call.axes.push_back(data.ConsumeIntegral<uint8_t>() < 250 ? d : number(data));
    for (auto* list : lists) list->push_back(number(data));
    call.modes.push_back(data.ConsumeBool() ? 0 : data.ConsumeIntegralInRange(-1, 6));
    if (data.ConsumeBool()) make_consistent(call, data.ConsumeBool());
  }
  if (call.backward) call.operand_shape.swap(call.result_shape);
  if (const int seed = data.ConsumeIntegral<uint8_t>(); seed > 200)
    call = test::with_weights(call, seed);
  for (auto* list : {&call.axes, &call.window, &call.pad_high, &call.result_shape}) {
    if (data.ConsumeIntegral<uint8_t>() == 255) list->push_back(number(data));
  }

  Problem problem;
  try {
    problem = make_problem(call);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  if (problem.result_elements() == 0) return 0;
  for (const cpu::InstructionSet* isa : cpu::available_instruction_sets()) {
    const auto plans = cpu::make_plans(problem, *isa);
    const auto pool = [&](const Problem&, const void* operand, void* result, test::Weights w) {
      const auto schedules = std::make_shared<cpu::Schedules>();
      for (const cpu::Plan& plan : plans) schedules->emplace_back(plan, *isa);
      test::run_cpu(schedules, operand, result, 1, w);
    };
    if (problem.bytes() > 40000) continue;
    // The oracle visits every tap, even those in the padding.
    bool quick = true;
    for (int64_t window : call.window) quick &= window < 1000;
    if (quick) {
      test::check(call, {pool});
    } else if (!problem.weighted) {
      std::vector<char> operand(problem.source_elements() * size_of(call.dtype));
      std::vector<char> result(problem.result_elements() * size_of(problem.result_type()));
      pool(problem, operand.data(), result.data(), {});
    }
  }
  return 0;
}
