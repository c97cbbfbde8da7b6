// Checks the kernels for local moments on random calls: moments_test COUNT [FIRST_SEED]
//
// The numbers are near 1, so the usual formulas in float64 are an oracle for them. The Python tests
// cover large offsets and outliers.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "cpu/plan/moments.h"
#include "cpu_families.h"
#include "run_cpu.h"

using namespace jaxpool;

namespace {

using Values = std::vector<double>;

constexpr int64_t kMostElements = 40000;

// The geometry of one of the families' calls, or nothing if moments cannot have it.
std::optional<Call> draw(test::Random& random) {
  const auto& families = test::cpu_families();
  const size_t family = random.one_in(2) ? 0 : random.between(0, families.size() - 1);
  Call call = families[family].draw(random);
  if (call.taps.empty() && random.one_in(4)) call = test::with_taps(call, random.bits());
  for (double& tap : call.taps) tap = std::abs(tap);
  call.divisor = 0, call.rounding = {}, call.operand_factors_shape = call.result_factors_shape = {};
  if (call.backward) call.dtype = sum_type(call.dtype);
  const int inputs = random.between(1, 2);
  call.moments = {inputs, call.backward * static_cast<int>(random.between(1, inputs)),
                  call.backward * static_cast<int>(random.bits() & random.bits() & 31)};
  call.moments->always_in_float64 = random.one_in(6);
  try {
    const Problem problem = make_problem(call);
    for (const Axis& axis : problem.axes) {
      for (int64_t i = 0; axis.taper && i < axis.windows; ++i) divisor_of(axis, i);
    }
    if (problem.source_elements() + problem.result_elements() <= kMostElements) return call;
  } catch (const std::invalid_argument&) {
  }
  return {};
}

// a + factor * b * c
Values plus(Values a, double factor, const Values& b, const Values& c) {
  a.resize(b.size());
  for (size_t i = 0; i < a.size(); ++i) a[i] += factor * b[i] * c[i];
  return a;
}

std::vector<Values> expected(const Call& call, const std::vector<Values>& operands) {
  const auto pool = [&](const Values& values) { return test::oracle(call, values); };
  const int inputs = call.moments->inputs;
  std::vector<Values> results;
  if (!call.backward) {
    for (const Values& x : operands) results.push_back(pool(x));
    for (int k = 0; k < 2 * inputs - 1; ++k) {
      const int a = k % 2, b = k > 0;
      results.push_back(
          plus(pool(plus({}, 1, operands[a], operands[b])), -1, results[a], results[b]));
    }
  }
  for (int g = 0; g < call.moments->gradients; ++g) {
    const Values &of_mean = operands[2 * inputs + 2 * g],
                 &of_variance = operands[2 * inputs + 2 * g + 1];
    Values centred = plus(of_mean, -2, operands[inputs + g], of_variance);
    if (inputs == 2) centred = plus(centred, -1, operands[3 - g], operands.back());
    results.push_back(plus(pool(centred), 2, operands[g], pool(of_variance)));
    if (inputs == 2) results[g] = plus(results[g], 1, operands[1 - g], pool(operands.back()));
  }
  return results;
}

void check(const Call& call, test::Random& random, std::map<std::string, int>& reached) {
  const Problem problem = make_problem(call);
  const Moments& moments = *call.moments;
  const int size = size_of(call.dtype), result_size = size_of(problem.result_type());
  std::vector<std::vector<char>> memory;
  std::vector<Values> operands(moments.operands());
  cpu::Addresses arrays{};
  for (int a = 0; a < moments.operands(); ++a) {
    const int64_t count =
        call.backward && a < moments.inputs ? problem.result_elements() : problem.source_elements();
    char* const data = memory.emplace_back(count * size).data();
    for (int64_t i = 0; i < count; ++i) {
      test::encode_random(call.dtype, random.bits(), true, data + i * size);
      operands[a].push_back(test::decode(call.dtype, data + i * size));
    }
    arrays[cpu::operand_buffer(a)] = data;
    const int cotangent = a - 2 * moments.inputs;
    if (cotangent >= 0 && moments.zero_cotangents >> cotangent & 1) operands[a].assign(count, 0);
  }
  const std::vector<Values> results = expected(call, operands);
  // The terms are this large. A cell's gradient has those of each of its windows.
  const Values sizes =
      test::oracle(call, Values(problem.source_elements(), is_byte(call.dtype) ? 1e4 : 8));
  const double error = result_size == 8 ? 1e-12 : result_size == 4 ? 1e-5 : 2e-3;

  for (const cpu::InstructionSet* isa : test::tested_instruction_sets()) {
    cpu::Plan plan = cpu::make_plans(problem, *isa)[0];
    if (random.one_in(2)) test::cut_at_random(plan, random);
    const auto schedules = std::make_shared<cpu::Schedules>();
    for (const std::string_view kernel : schedules->emplace_back(plan, *isa).kernels) {
      if (kernel.find("moment") != kernel.npos) ++reached[isa->name + (" " + std::string(kernel))];
    }
    std::vector<std::vector<char>> found;
    for (int m = 0; m < moments.results(); ++m)
      arrays[cpu::result_buffer(moments, m)] =
          found.emplace_back(sizes.size() * result_size, 0x7b).data();
    test::run_cpu(schedules, arrays, 3);
    for (int m = 0; m < moments.results(); ++m) {
      for (size_t i = 0; i < sizes.size(); ++i) {
        const double actual = test::decode(problem.result_type(), &found[m][i * result_size]);
        if (std::abs(actual - results[m][i]) <= error * sizes[i]) continue;
        std::printf("%s: element %zu of result %d is %g, not %g: %s\n", isa->name, i, m, actual,
                    results[m][i], test::describe(call).c_str());
        std::exit(1);
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000, first = argc > 2 ? std::atoi(argv[2]) : 0;
  std::map<std::string, int> reached;
  for (const cpu::InstructionSet* isa : test::tested_instruction_sets()) {
    for (const char* path :
         {" short moments", " long moments", " scanned moments", " padded moments",
          " moment gradients", " strided moments", " moments in pieces"})
      reached[isa->name + std::string(path)] = 0;
  }
  for (int seed = first; seed < first + count; ++seed) {
    test::Random random{std::mt19937_64(seed)};
    std::optional<Call> call;
    while (!(call = draw(random))) continue;
    check(*call, random, reached);
  }
  return test::report(reached, count);
}
