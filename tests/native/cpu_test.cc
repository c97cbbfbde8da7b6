// Checks the CPU kernels of every instruction set on random geometries: cpu_test COUNT [FIRST_SEED]

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "cpu/plan/borders.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/rescaling.h"
#include "harness.h"
#include "run_cpu.h"

using namespace jaxpool;

namespace jaxpool::cpu {
extern const InstructionSet wide_kernels;
}

namespace {

// Area resizing along an axis too long for its overlaps to be listed, and along a short one.
Call long_area_call(Call call, int seed) {
  std::mt19937_64 bits(seed);
  const int64_t lanes = bits() % 4 ? 1 + bits() % 3 : 17, rows = lanes < 17 ? 1 + bits() % 3 : 1;
  int64_t cells = 70000 + bits() % 9000, windows = 1 + bits() % (bits() % 2 ? 70000 : 40);
  if (bits() % 3 == 0) std::swap(cells, windows);
  call.axes = {0, 1}, call.window = call.pad_low = call.pad_high = {0, 0};
  call.stride = call.dilation = {1, 1};
  call.modes.assign(2, static_cast<int>(Mode::kArea));
  call.operand_shape = {rows, cells, lanes}, call.result_shape = {(rows + 1) / 2, windows, lanes};
  if (call.backward) call.operand_shape.swap(call.result_shape);
  return call;
}

// A few are large, and a few more are what only a narrow class of calls reaches.
Call call_for(int seed) {
  if (seed % 32 == 0) return test::random_call(seed, 100000, 600000);
  Call call = test::random_call(seed, 1, 30000);
  if (seed % 128 == 10) return long_area_call(call, seed);
  if (seed % 32 > 9) return call;
  const int64_t n = seed / 32, k = 2 << n % 3, w = 16 + n % 23, h = 2 + n % 5, c = 1 + n % 7;
  call.axes = {1, 2};
  call.dilation = {1, 1}, call.pad_low = call.pad_high = {0, 0};
  if (seed % 32 == 1) {  // windows that tile the rows
    call.window = call.stride = {1 + n % 4, k};
    call.operand_shape = {3, h * call.window[0], w * k}, call.result_shape = {3, h, w};
  } else if (seed % 32 == 6) {  // an 8-bit image, halved
    call.dtype = n % 2 ? DType::kI8 : DType::kU8, call.backward = false, call.divisor = 0;
    if (n % 5) call.rounding = {n * 37 % 256 - n % 2 * 128, n / 2 % 2 == 1};
    const int64_t channels = n % 3 ? 1 + n / 4 % 4 : 5 + n % 140, width = 2 + n % 67;
    call.window = call.stride = {1 + n / 3 % 4, 2};
    call.operand_shape = {2, h * call.window[0], 2 * width + n / 7 % 2, channels};
    call.result_shape = {2, h, width, channels};
  } else if (seed % 32 == 7) {  // 8-bit means of many channels, or of long rows
    call.dtype = n % 2 ? DType::kI8 : DType::kU8, call.backward = false, call.divisor = 0;
    call.rounding = {n * 37 % 256 - n % 2 * 128, n / 2 % 2 == 1};
    const int64_t channels = n % 3 ? 16 + n * 29 % 300 : 1 + n % 4,
                  cells = n % 3 ? 11 : 520 + n % 9 * 190;
    const int64_t stride = n % 3 ? 1 + n / 3 % 3 : 1, a = 1 + n / 5 % 3, b = 1 + n / 7 % 11;
    call.window = {a, b}, call.stride = {1, stride}, call.pad_low = call.pad_high = {a / 2, n % b};
    call.operand_shape = {2, 3, cells, channels};
    call.result_shape = {2, 4 - a % 2, (cells + n % b * 2 - b) / stride + 1, channels};
  } else if (seed % 32 == 8) {  // borders that keep the size, centred or nearly so
    const int64_t a = 2 + n % 4, b = n % 5 ? 2 + n % 37 : 100 + n % 61, apart = 1 + n / 7 % 3 / 2;
    call.window = {a, b}, call.stride = {1, 1}, call.dilation = {1, apart};
    call.pad_low = {a / 2, (b - 1) * apart / 2};
    call.pad_high = {(a - 1) / 2, (b - 1) * apart - call.pad_low[1]};
    call.modes = {n / 3 % 5, 1 + n / 2 % 4};
    call.operand_shape = {2, 1 + h, call.pad_high[1] + 1 + n * 17 % 150,
                          n % 3 ? 1 + n % 3 / 2 * 2 : w};
    call.result_shape = call.operand_shape;
  } else if (seed % 32 == 9) {  // short windows on few channels, with padding or cells left over
    const int64_t a = call.backward ? 2 + n % 3 : 2, stride = n % 5 ? a : 1 + n % 2 * a;
    const int64_t pad = n % 7 / 2, rows = 4 + n % 19, cells = 4 + n * n % (n % 4 ? 45 : 700);
    const auto windows = [&](int64_t size) { return (size + 2 * pad - a) / stride + 1; };
    call.window = {a, a}, call.stride = {stride, stride}, call.pad_low = call.pad_high = {pad, pad};
    call.count_include_pad |= pad >= a;
    call.operand_shape = {h, rows, cells, 1 + n / 2 % 6};
    call.result_shape = {h, windows(rows), windows(cells), call.operand_shape[3]};
  } else if (seed % 32 == 5) {  // a mean over tokens
    call.window = {0, 0}, call.stride = {1, 1};
    call.operand_shape = {c, h, w, 3 + n * 13 % 400},
    call.result_shape = {c, 1, 1, call.operand_shape[3]};
  } else if (seed % 32 > 2) {  // stride 1: 3x3 with many channels, or long windows with few
    const bool rolls = seed % 32 == 3;
    const int64_t window = rolls   ? 3
                           : n % 4 ? 5 + n % 29
                                   : 40 + n % 111,
                  channels = rolls ? 8 + n % 150 : 1 + n % 5 / 3 * 2;
    const int64_t low = n / 3 % window, high = n / 7 % window, rows = window + h;
    const int64_t cells = rolls ? window + c : window + 7 * w, less = window - 1 - low - high;
    call.window = {window, window}, call.stride = {1, 1};
    call.pad_low = {low, low}, call.pad_high = {high, high};
    call.operand_shape = {2, rows, cells, channels};
    call.result_shape = {2, rows - less, cells - less, channels};
  } else {  // a single mean of a large image
    call.window = {0, 0}, call.stride = {1, 1};
    call.operand_shape = {1, 700 + n % 100, 400 / c, c}, call.result_shape = {1, 1, 1, c};
  }
  if (call.backward) call.operand_shape.swap(call.result_shape);
  return call;
}

// Any tiles must give the right values, and small arrays would otherwise have only one.
void cut_at_random(cpu::Plan& plan, std::mt19937_64& bits) {
  for (size_t d = 0; d < plan.tile.size(); ++d) {
    const int64_t results = plan.problem.results(plan.problem.axes[d]);
    if (bits() % 2) plan.tile[d] = ceil_div<int64_t>(results, 1 + bits() % 7);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000, first = argc > 2 ? std::atoi(argv[2]) : 0;
  auto isas = cpu::available_instruction_sets();
#ifdef JAXPOOL_HAS_WIDE
  isas.push_back(&cpu::wide_kernels);
#endif
  std::map<std::string, int> reached;
  for (const cpu::InstructionSet* isa : isas) {
    const std::string prefix = std::string(isa->name) + " ";
    for (const char* kernel : {"cascade", "fold", "gather", "halve", "halve bytes",
                               "integer strips", "lines", "narrow gather", "overlap", "permute",
                               "prefix", "roll", "scan", "weigh", "weighted scan"})
      reached[prefix + kernel];
    if (isa->vector_bytes >= 32) reached[prefix + "pack"];
    if (isa->vector_bytes >= 64) reached[prefix + "slide"];
    for (const char* path :
         {"several axes", "parts", "threads", "long borders", "mirrored", "areas", "rounding"})
      reached[prefix + path];
  }

  for (int seed = first; seed < first + count; ++seed) {
    Call call = seed % 3 || seed % 32 == 8 || seed % 128 == 10
                    ? call_for(seed)
                    : test::with_cpu_features(call_for(seed), seed);
    if (seed % 7 == 0) call = test::with_weights(call, seed);
    std::vector<test::Pool> pools;
    for (const cpu::InstructionSet* isa : isas) {
      const auto pool = [&, isa](const Problem& problem, const void* operand, void* result,
                                 test::Weights w) {
        std::vector<cpu::Plan> plans = cpu::make_plans(problem, *isa);
        std::mt19937_64 bits(seed);
        if (bits() % 2) cut_at_random(plans[0], bits);
        const auto schedules = std::make_shared<cpu::Schedules>();
        for (const cpu::Plan& plan : plans) schedules->emplace_back(plan, *isa);
        const std::string prefix = std::string(isa->name) + " ";
        for (auto kernel : schedules->front().kernels) ++reached[prefix + std::string(kernel)];
        for (const cpu::Step& step : plans[0].steps)
          reached[prefix + "several axes"] += step.end - step.begin > 1;
        for (const Axis& axis : problem.axes) {
          reached[prefix + "long borders"] += cpu::Borders{axis}.are_long();
          reached[prefix + "mirrored"] += problem.backward && cpu::Borders{axis}.transposed();
          reached[prefix + "areas"] += axis.mode == Mode::kArea;
        }
        reached[prefix + "rounding"] += problem.rounding.has_value();
        reached[prefix + "parts"] += plans.size() > 1;
        reached[prefix + "threads"] += cpu::Job(schedules, operand, result, 3, {}).threads() > 1;
        test::run_cpu(schedules, operand, result, 1, {w[0], w[1], w[2]});

        // Buffers keep their contents from tile to tile, so each order is a different test.
        std::vector<char> again(problem.result_elements() * size_of(problem.result_type()));
        test::run_cpu(schedules, operand, again.data(), 3, {w[0], w[1], w[2]});
        if (std::memcmp(again.data(), result, again.size()) != 0) {
          std::printf("the bits depend on the threads: %s\n", test::describe(call).c_str());
          std::exit(1);
        }
      };
      pools.push_back(pool);
    }
    if (!call.before_shape.empty()) {
      pools.push_back([&](const Problem&, const void* operand, void* result, test::Weights w) {
        cpu::pool_with_centred_weights(call, operand, result, {w[0], w[1], w[2]});
      });
      pools.push_back([&](const Problem&, const void* operand, void* result, test::Weights w) {
        cpu::pool_with_wide_exponents(call, operand, result, {w[0], w[1], w[2]});
      });
    }
    test::check(call, pools, seed % 5 == 0);
  }
  return test::report(reached, count);
}
