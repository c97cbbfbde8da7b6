// Checks the CPU kernels of every instruction set on random calls: cpu_test COUNT [FIRST_SEED]
//
// It fails unless the calls reach every kernel of the table, and each family reaches its goal.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

#include "cpu/plan/borders.h"
#include "cpu_families.h"
#include "run_cpu.h"

using namespace jaxpool;

namespace {

using Names = std::set<std::string>;

// The rows of the table, and the variants and paths that have no row.
Names expected_paths(const cpu::InstructionSet& isa) {
  Names names{"halve bytes",  "integer strips", "narrow gather", "long tapered", "weigh",
              "several axes", "parts",          "threads",       "long borders", "mirrored",
              "areas",        "rounding",       "uncopied rows", "stretches"};
  for (int row = 0; isa.kernel_name(row); ++row) names.insert(isa.kernel_name(row));
  if (isa.vector_bytes >= 32) names.insert("pack");
  if (isa.vector_bytes < 64) names.erase("slide");
#ifdef __x86_64__
  if (isa.vector_bytes < 32) names.erase("short tapered"), names.erase("stretches");
#endif
  return names;
}

Names paths_of(const std::shared_ptr<const cpu::Schedules>& schedules) {
  const cpu::Schedule& first = schedules->front();
  const Problem& problem = first.plan.problem;
  Names names;
  for (const std::string_view kernel : first.kernels) names.emplace(kernel);
  for (const cpu::Step& step : first.plan.steps) {
    if (step.end - step.begin > 1) names.insert("several axes");
  }
  for (const Axis& axis : problem.axes) {
    if (cpu::Borders{axis}.are_long()) names.insert("long borders");
    if (problem.backward && cpu::Borders{axis}.transposed()) names.insert("mirrored");
    if (axis.mode == Mode::kArea) names.insert("areas");
  }
  if (problem.rounding) names.insert("rounding");
  if (schedules->size() > 1) names.insert("parts");
  if (cpu::Job(schedules, {}, 3, {}).threads() > 1) names.insert("threads");
  return names;
}

// The first seeds take the families in turn, so that a short run has some of each.
const test::Family& family_for(size_t seed, test::Random& random) {
  constexpr size_t kTurns = 5;
  const size_t count = test::cpu_families().size();
  if (seed < kTurns * count) return test::cpu_families()[seed % count];
  int all = 0;
  for (const test::Family& family : test::cpu_families()) all += family.share;
  const test::Family* family = test::cpu_families().data();
  for (int rest = random.between(0, all - 1); rest >= family->share;) rest -= family++->share;
  return *family;
}

// Pools on one thread and again on three, and returns the paths that it took.
Names pool_twice(const Call& call, const cpu::InstructionSet& isa, test::Random random,
                 const void* operand, void* result, test::Weights weights) {
  const Problem problem = make_problem(call);
  std::vector<cpu::Plan> plans = cpu::make_plans(problem, isa);
  if (random.one_in(2)) test::cut_at_random(plans[0], random);
  const auto schedules = std::make_shared<cpu::Schedules>();
  for (const cpu::Plan& plan : plans) schedules->emplace_back(plan, isa);
  test::run_cpu(schedules, operand, result, 1, weights);

  // Buffers keep their contents from tile to tile, so each order is a different test.
  std::vector<char> again(problem.result_elements() * size_of(problem.result_type()));
  test::run_cpu(schedules, operand, again.data(), 3, weights);
  if (std::memcmp(again.data(), result, again.size()) != 0) {
    std::printf("the bits depend on the threads: %s\n", test::describe(call).c_str());
    std::exit(1);
  }
  return paths_of(schedules);
}

std::string goal_of(const test::Family& family) {
  return std::string(family.goal) + ", from " + family.name;
}

}  // namespace

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000, first = argc > 2 ? std::atoi(argv[2]) : 0;
  const auto isas = test::tested_instruction_sets();
  std::map<std::string, int> reached;
  const auto times = [&](const cpu::InstructionSet* isa, const std::string& path) -> int& {
    return reached[isa->name + (" " + path)];
  };
  if (ALL_WIDTHS) reached["64-byte vectors"] = 0;
  for (const cpu::InstructionSet* isa : isas) {
    if (isa->vector_bytes == 64) ++reached["64-byte vectors"];
    for (const std::string& path : expected_paths(*isa)) times(isa, path) = 0;
    for (const test::Family& family : test::cpu_families()) {
      if (family.goal) times(isa, goal_of(family)) = 0;
    }
  }

  for (int seed = first; seed < first + count; ++seed) {
    test::Random random{std::mt19937_64(seed)};
    const test::Family& family = family_for(seed, random);
    const Call call = family.draw(random);
    std::vector<test::Pool> pools;
    for (const cpu::InstructionSet* isa : isas) {
      pools.push_back([&, isa](const Problem&, const void* operand, void* result, test::Weights w) {
        const Names paths = pool_twice(call, *isa, random, operand, result, w);
        for (const std::string& path : paths) ++times(isa, path);
        if (family.goal) times(isa, goal_of(family)) += paths.count(family.goal);
      });
    }
    // The later tries of a weighted mean are scalar code, which small arrays cover.
    if (!call.operand_factors_shape.empty() && !family.goal) {
      pools.push_back([&](const Problem&, const void* operand, void* result, test::Weights w) {
        cpu::pool_with_centred_weights(call, test::addresses_of(call.dtype, operand, result, w));
      });
      pools.push_back([&](const Problem&, const void* operand, void* result, test::Weights w) {
        cpu::pool_with_wide_exponents(call, test::addresses_of(call.dtype, operand, result, w));
      });
    }
    test::check(call, pools, random.one_in(5));
  }
  return test::report(reached, count);
}
