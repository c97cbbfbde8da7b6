// Runs the CUDA kernels and their planner on the host: cuda_test COUNT

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "cuda_emulation.h"
#include "harness.h"

// The kernels come last, since they need the emulation.
#include "cuda/dispatch.cuh"

using namespace jaxpool;
using cuda::Kind;
using cuda::Width;

namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::printf("expected: %s\n", what);
  std::exit(1);
}

std::string variant(Kind kind, Width width, bool vectors, DType dtype) {
  const char* kinds[] = {"gather", "strip", "rows", "reduce", "any_rank"};
  const char* widths[] = {"narrow", "wide", "exact"};
  const char* dtypes[] = {"f32", "f64", "bf16", "f16"};
  return std::string(kinds[static_cast<int>(kind)]) + " " + widths[static_cast<int>(width)] +
         (vectors ? " vectors " : " scalars ") + dtypes[static_cast<int>(dtype)];
}

std::map<std::string, int> all_variants() {
  std::map<std::string, int> variants;
  for (DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF16}) {
    variants[variant(Kind::kAnyRank, Width::kExact, false, dtype)];
    for (Width width : {Width::kNarrow, Width::kWide, Width::kExact}) {
      if (width == Width::kExact && dtype == DType::kF64) continue;  // the same as kWide
      variants[variant(Kind::kRows, width, false, dtype)];
      for (Kind kind : {Kind::kGather, Kind::kStrip, Kind::kReduce}) {
        for (bool vectors : {false, true}) variants[variant(kind, width, vectors, dtype)];
      }
    }
  }
  return variants;
}

void expect_within_limits(const cuda::Plan& plan) {
  expect(plan.grid >= 1 && plan.grid <= INT32_MAX && plan.grid <= plan.blocks, "a valid grid");
  expect(plan.shared_bytes <= 48 << 10, "at most 48 KiB of shared memory");
}

// Windows of `window` cells along axis 1 of (batch, cells, channels).
Call signal(DType dtype, int64_t batch, int64_t cells, int64_t channels, int64_t window,
            int64_t stride, int64_t dilation = 1) {
  const int64_t windows = (cells - (window - 1) * dilation - 1) / stride + 1;
  return {dtype,
          false,
          {batch, cells, channels},
          {batch, windows, channels},
          {1},
          {window},
          {stride},
          {dilation},
          {0},
          {0},
          true,
          0};
}

// These arrays are never allocated.
void check_huge_plans() {
  const auto plan_for = [](Call call, bool backward = false) {
    if ((call.backward = backward)) call.operand_shape.swap(call.result_shape);
    const cuda::Plan plan = cuda::make_plan(make_problem(call), true);
    expect_within_limits(plan);
    return plan;
  };
  constexpr int64_t kG = int64_t{1} << 30;
  for (bool backward : {false, true}) {
    for (int64_t channels : {1, 3, 64}) {
      const auto width = [&](int64_t elements) {
        return plan_for(signal(DType::kBF16, 4, elements / 4 / channels, channels, 2, 2), backward)
            .width;
      };
      expect(width(2 * kG - (1 << 20)) == Width::kNarrow, "32-bit indices below 2^31 elements");
      expect(width(2 * kG + 1024) == Width::kWide, "64-bit indices above 2^31 elements");
    }
  }
  const cuda::Plan vast = plan_for(signal(DType::kF32, 1024, kG, 16, 3, 1));
  expect(vast.blocks > INT32_MAX && vast.grid == INT32_MAX, "the largest grid for more blocks");
  const cuda::Plan global = plan_for(signal(DType::kF32, 3, kG, 1, kG, 1));
  expect(global.kind == Kind::kReduce && global.width == Width::kExact, "an exact reduction");
  Call adaptive = signal(DType::kF32, 1, 100000, 1, 1, 1);
  adaptive.window = {0}, adaptive.result_shape[1] = 70001;
  expect(plan_for(adaptive).width == Width::kWide, "64-bit indices if size * windows needs them");
}

}  // namespace

int main(int argc, char** argv) {
  check_huge_plans();
  std::map<std::string, int> reached = all_variants();
  int checks = 0;
  // Arrays that need 64-bit indices or the largest grid are out of reach, so `widen` and `fold`
  // impose those on the plans of small ones.
  const auto check = [&](const Call& call, int offset, bool widen, bool fold) {
    const auto pool = [&](const Problem& problem, const void* operand, void* result,
                          test::Weights) {
      cuda::Plan plan = cuda::make_plan(problem, offset == 0);
      expect_within_limits(plan);
      if (widen && plan.width == Width::kNarrow) plan.width = Width::kWide;
      if (fold) plan.grid = std::min<int64_t>(plan.grid, 2);
      ++reached.at(variant(plan.kind, plan.width, plan.vector > 1, problem.dtype));
      cuda::dispatch(plan, operand, result, [&](auto kernel, auto shape, auto* src, auto* dst) {
        cuda::emulate(plan.grid, cuda::kThreads, plan.shared_bytes, checks / 3 % 2,
                      [&] { kernel(shape, src, dst); });
      });
    };
    test::check(call, pool, offset);
    ++checks;
  };

  for (DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF16}) {
    for (int offset : {0, 1}) {
      for (bool widen : {false, true}) {
        check(signal(dtype, 2, 20, 32, 2, 2), offset, widen, false);
        check(signal(dtype, 2, 20, 32, 3, 1), offset, widen, false);
        check(signal(dtype, 2, 100, 32, 50, 50), offset, widen, false);
      }
      // Windows too long for float32.
      check(signal(dtype, 1, 180, 32, 150, 1), offset, false, false);
      check(signal(dtype, 1, 330, 32, 150, 1, 2), offset, false, false);
      check(signal(dtype, 1, 300, 2, 150, 1), offset, false, false);
      check(signal(dtype, 1, 40000, 8, 40000, 1), offset, false, false);
    }
  }
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000;
  for (int seed = 0; seed < count; ++seed) {
    check(test::random_call(seed, 1, seed % 16 ? 5000 : 60000), seed % 5 == 0, seed % 3 == 0,
          seed % 4 == 1);
  }
  return test::report(reached, checks);
}
