// Checks the CPU kernels of every instruction set on random geometries: cpu_test COUNT [FIRST_SEED]

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "cpu/isa.h"
#include "harness.h"
#include "run_cpu.h"

using namespace jaxpool;

namespace jaxpool::cpu::wide {
extern const InstructionSet kInstructionSet;
}

namespace {

// A few are large, and a few more are what only a narrow class of calls reaches.
Call call_for(int seed) {
  if (seed % 32 == 0) return test::random_call(seed, 100000, 600000);
  Call call = test::random_call(seed, 1, 30000);
  if (seed % 32 > 2) return call;
  const int64_t n = seed / 32, k = 2 << n % 3, w = 16 + n % 23, h = 2 + n % 5, c = 1 + n % 7;
  call.axes = {1, 2};
  call.dilation = {1, 1}, call.pad_low = call.pad_high = {0, 0};
  if (seed % 32 == 1) {  // windows that tile the rows
    call.window = call.stride = {1 + n % 4, k};
    call.operand_shape = {3, h * call.window[0], w * k}, call.result_shape = {3, h, w};
  } else {  // a single mean of a large image
    call.window = {0, 0}, call.stride = {1, 1};
    call.operand_shape = {1, 700 + n % 100, 400 / c, c}, call.result_shape = {1, 1, 1, c};
  }
  if (call.backward) call.operand_shape.swap(call.result_shape);
  return call;
}

// Any tiles must give the right values, and small arrays would otherwise have only one.
void cut_at_random(cpu::Plan& plan, std::mt19937_64& bits) {
  plan.tiles = 1;
  for (size_t d = 0; d < plan.tile.size(); ++d) {
    const int64_t results = plan.problem.results(plan.problem.axes[d]);
    // Channels stay whole, and so do rows that a kernel takes only in whole vectors.
    const auto is_tiles = [&](const cpu::Step& step) {
      return step.kernel->name == std::string("tiles");
    };
    const bool stays = d + 1 + is_tiles(plan.steps.back()) >= plan.tile.size();
    if (!stays && bits() % 2) plan.tile[d] = ceil_div<int64_t>(results, 1 + bits() % 7);
    plan.tiles *= ceil_div(results, plan.tile[d]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000, first = argc > 2 ? std::atoi(argv[2]) : 0;
  auto isas = cpu::available_instruction_sets();
#ifdef JAXPOOL_HAS_WIDE
  isas.push_back(&cpu::wide::kInstructionSet);
#endif
  std::map<std::string, int> reached;
  for (const cpu::InstructionSet* isa : isas) {
    const std::string prefix = std::string(isa->name) + " ";
    for (int k = 0; k < isa->kernel_count; ++k) reached[prefix + isa->kernels[k].name];
    for (const char* path : {"several axes", "parts", "threads"}) reached[prefix + path];
  }

  for (int seed = first; seed < first + count; ++seed) {
    const Call call = call_for(seed);
    for (const cpu::InstructionSet* isa : isas) {
      const auto pool = [&](const Problem& problem, const void* operand, void* result) {
        std::vector<cpu::Plan> plans = cpu::make_plans(problem, *isa);
        std::mt19937_64 bits(seed);
        plans[0].prefetch = static_cast<cpu::Plan::Prefetch>(bits() % 3);  // whatever the size
        if (bits() % 2) cut_at_random(plans[0], bits);
        const std::string prefix = std::string(isa->name) + " ";
        for (const cpu::Step& step : plans[0].steps) {
          reached[prefix + step.kernel->name] += !step.copies();
          reached[prefix + "several axes"] += step.end - step.begin > 1;
        }
        reached[prefix + "parts"] += plans.size() > 1;
        reached[prefix + "threads"] += cpu::Job(plans, operand, result, 3, {}).threads() > 1;
        test::run_cpu(plans, operand, result, 1);

        // Workers keep tables and padding from tile to tile, so each order is a different test.
        std::vector<char> again(problem.result_elements() * size_of(problem.dtype));
        test::run_cpu(plans, operand, again.data(), 3);
        if (std::memcmp(again.data(), result, again.size()) != 0) {
          std::printf("the bits depend on the threads: %s\n", test::describe(call).c_str());
          std::exit(1);
        }
      };
      test::check(call, pool, seed % 5 == 0);
    }
  }
  return test::report(reached, count);
}
