// Checks the CUDA kernels and their planner on random geometries: cuda_test COUNT
// The test also fails if some kernel variant never ran. A negative COUNT skips that requirement.
// `cuda_test overrun` writes past a buffer, which shows whether a sanitizer would see that.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "cuda_run.h"
#include "harness.h"

using namespace jaxpool;
using cuda::Kernel;

namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::printf("expected: %s\n", what);
  std::exit(1);
}

std::string kernel_name(Kernel kernel, DType dtype) {
  const char* kernels[] = {"strips, ", "tile of floats, ", "tile of doubles, ", "any rank, "};
  const char* dtypes[] = {"f32", "f64", "bf16", "f16"};
  return std::string(kernels[static_cast<int>(kernel)]) + dtypes[static_cast<int>(dtype)];
}

std::string pass_name(Kernel kernel, int kind, bool is_vector) {
  const char* kinds[] = {"loop", "scan", "strided scan", "divide", "register scan"};
  const bool doubles = kernel == Kernel::kTileOfDoubles;
  return (kind < cuda::kLoop && !doubles ? std::to_string(kind) + " taps"
                                         : kinds[std::max(kind - cuda::kLoop, 0)]) +
         (is_vector ? ", packets of " : ", single ") + (doubles ? "doubles" : "floats");
}

std::string strip_name(int taps, bool divides_sources, bool pools_depth) {
  if (taps > cuda::kMostUnrolledTaps) return "long strips";
  return (taps ? "strips of " + std::to_string(taps) + " taps" : "rolling 3x3 strips") +
         (divides_sources ? ", weighted" : "") + (pools_depth ? ", deep" : "");
}

std::string transfer_name(const char* name, int levels, bool crosses) {
  return name + (", levels: " + std::to_string(std::min(levels, 2))) +
         (crosses && levels ? ", across runs" : "");
}

std::vector<std::string> variants_of(const cuda::Plan& plan) {
  std::vector<std::string> names{kernel_name(plan.kernel, plan.dtype)};
  if (plan.kernel == Kernel::kAnyRank)
    return {names[0], plan.any_rank.group > 1 ? "groups" : "no groups"};
  if (const cuda::Strips& s = plan.strips; plan.kernel == Kernel::kStrips)
    return {names[0],
            strip_name(s.is_rolling ? 0 : s.column_taps, s.divides_sources,
                       s.pools_depth || size_of(plan.dtype) == 2),
            s.divides_results ? "strips that divide" : "strips that multiply"};
  const cuda::Tile& tile = plan.tile;
  for (const cuda::Pass* pass = tile.passes; pass < tile.passes + tile.pass_count; ++pass) {
    const char* rolling = !tile.table_size ? "rolling 3x3"
                          : tile.backward  ? "rolling 3x3, weighted"
                                           : "rolling 3x3, divided";
    names.push_back(pass->kind == cuda::kRolling3x3
                        ? rolling
                        : pass_name(plan.kernel, pass->kind, pass->is_vector));
    if (pass->rotation) names.push_back("rotation");
    if (pass->leading_axes > 1) names.push_back("several leading axes");
  }
  names.push_back(transfer_name("load", tile.in.levels, tile.in.crosses_runs));
  names.push_back(transfer_name(tile.divides_on_store ? "divide" : "store", tile.out.levels,
                                tile.out.crosses_runs));
  return names;
}

std::map<std::string, int> all_variants() {
  std::map<std::string, int> variants{{"strips that divide", 0},
                                      {"strips that multiply", 0},
                                      {"groups", 0},
                                      {"no groups", 0},
                                      {"rotation", 0},
                                      {"several leading axes", 0},
                                      {"rolling 3x3", 0},
                                      {"rolling 3x3, weighted", 0},
                                      {"rolling 3x3, divided", 0},
                                      {"long strips", 0}};
  for (Kernel kernel :
       {Kernel::kStrips, Kernel::kTileOfFloats, Kernel::kTileOfDoubles, Kernel::kAnyRank}) {
    for (DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF16}) {
      if (dtype != DType::kF64 || kernel > Kernel::kTileOfFloats)
        variants[kernel_name(kernel, dtype)];
    }
    for (int kind = 1;
         kind <= (kernel == Kernel::kTileOfDoubles ? cuda::kDivide : cuda::kRegisterScan); ++kind)
      variants[pass_name(kernel, kind, false)], variants[pass_name(kernel, kind, true)];
  }
  for (const bool flag : {false, true}) {
    for (int taps = 0; taps <= cuda::kMostUnrolledTaps; ++taps)
      variants[strip_name(taps, flag, false)], variants[strip_name(taps, flag, true)];
    for (const char* name : {"load", "store", "divide"}) {
      for (int levels : {0, 1, 2}) variants[transfer_name(name, levels, flag)];
    }
  }
  return variants;
}

void expect_within_limits(const cuda::Plan& plan) {
  expect(plan.grid >= 1 && plan.grid <= INT32_MAX, "a valid grid");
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

// Only plans are made here, so the huge arrays are never allocated.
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
      const cuda::Plan plan =
          plan_for(signal(DType::kBF16, 64, kG / channels, channels, 2, 2), backward);
      expect(plan.is_efficient, "tiles for 2^36 elements");
    }
  }
  expect(plan_for(signal(DType::kF32, 4096, kG, 16, 3, 1)).kernel == Kernel::kAnyRank,
         "no tiles where a grid cannot number them");
  expect(plan_for(signal(DType::kF32, 3, kG, 1, kG, 1)).any_rank.group == cuda::kThreads,
         "a block for each vast window");
  Call adaptive = signal(DType::kF32, 1, 100000, 1, 1, 1);
  adaptive.window = {0}, adaptive.result_shape[1] = 70001;
  expect(plan_for(adaptive).kernel == Kernel::kAnyRank,
         "64-bit indices if size * windows needs them");
}

// Whole numbers have exact sums, so each mean must be the correctly rounded one.
template <class T>
void check_one_division(DType dtype) {
  for (int64_t window = 1; window <= 200; window += 1 + window / 30 * 2) {
    Call call = signal(dtype, 1, 1000, 1, window, 1);
    const int64_t low = call.pad_low[0] = window % 2 ? window - 1 : 0;
    call.result_shape[1] += low, call.count_include_pad = false;
    std::vector<T> cells(1000), means(call.result_shape[1]);
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = i * i * window % 251;
    test::run_cuda(cuda::make_plan(make_problem(call), true), cells.data(),
                   cells.size() * sizeof(T), means.data(), means.size() * sizeof(T), 0);
    for (int64_t i = 0; i < call.result_shape[1]; ++i) {
      const auto begin = cells.begin() + std::max<int64_t>(i - low, 0),
                 end = cells.begin() + i - low + window;
      expect(means[i] == std::accumulate(begin, end, T{}) / T(end - begin), "one exact division");
    }
  }
}

// Short windows on images and volumes, which test::random_call() seldom produces.
Call image(int seed) {
  std::mt19937_64 bits(seed);
  const auto among = [&](std::vector<int64_t> choices) { return choices[bits() % choices.size()]; };
  const int64_t rank = among({2, 2, 3}), k = among({2, 3, 3, 4, 5}), stride = among({1, 1, 2}),
                pad = among({0, k / 2});
  Call call{static_cast<DType>(bits() % 4),
            bits() % 2 == 0,
            {among({1, 2})},
            {},
            {},
            {},
            {},
            {},
            {},
            {},
            bits() % 2 == 0,
            0};
  call.result_shape = call.operand_shape;
  for (int64_t d = 1; d <= rank; ++d) {
    const int64_t size = k + bits() % (rank == 2 ? 20 : 6);
    call.operand_shape.push_back(size),
        call.result_shape.push_back((size + 2 * pad - k) / stride + 1);
    call.axes.push_back(d), call.window.push_back(k), call.stride.push_back(stride);
    call.dilation.push_back(1), call.pad_low.push_back(pad), call.pad_high.push_back(pad);
  }
  call.operand_shape.push_back(among({1, 3, 8, 8, 16, 24, 41})),
      call.result_shape.push_back(call.operand_shape.back());
  if (call.backward) call.operand_shape.swap(call.result_shape);
  return call;
}

// Long windows that hardly overlap, over many channels: global, adaptive, padded or
// one-dimensional.
Call long_windows(int seed) {
  const DType dtypes[] = {DType::kF32, DType::kBF16, DType::kF16};
  const int64_t k = 6 + seed % 7, pad = seed % 5, size = 2 * k + seed % 3;
  Call call = signal(dtypes[seed % 3], 8, size, 512, k, k);
  if (seed % 4 == 0) return call;
  const bool is_fixed = seed % 4 == 1;
  const int64_t windows = is_fixed ? (size + 2 * pad) / k : seed % 4 - 1;
  call.operand_shape = {8, size / 2, size, 512}, call.result_shape = {8, 1, windows, 512};
  call.axes = {1, 2}, call.dilation = {1, 1}, call.count_include_pad = seed % 8 < 4;
  call.window = {0, is_fixed * k}, call.stride = {1, is_fixed ? k : 1};
  call.pad_low = call.pad_high = {0, is_fixed * pad};
  return call;
}

void overrun() {
  const Problem problem = make_problem(signal(DType::kF32, 1, 1024, 1, 2, 2));
  std::vector<float> cells(1024), means(512 - 4);
  test::run_cuda(cuda::make_plan(problem, true), cells.data(), 4 * cells.size(), means.data(),
                 4 * means.size(), 0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string("overrun")) return overrun(), 0;
  check_huge_plans();
  check_one_division<float>(DType::kF32), check_one_division<double>(DType::kF64);
  std::map<std::string, int> reached = all_variants();
  int checks = 0;
  const auto check = [&](const Call& call, int offset, cuda::Device device) {
    const auto pool = [&](const Problem& problem, const void* operand, void* result,
                          test::Weights) {
      const int size = size_of(problem.dtype);
      cuda::Plan plan = cuda::make_plan(problem, offset * size % cuda::kPacketBytes == 0, device);
      expect_within_limits(plan);
      // Shrink the grid, so that blocks loop over results as they do beyond the largest grid.
      if (plan.kernel == Kernel::kAnyRank) plan.grid = std::min<int64_t>(plan.grid, 3);
      for (const std::string& name : variants_of(plan)) ++reached.at(name);
      test::run_cuda(plan, operand, problem.source_elements() * size, result,
                     problem.result_elements() * size, offset * size);
    };
    test::check(call, {pool});
    ++checks;
  };

  // These windows are too long to sum in float32.
  for (DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
    for (int offset : {0, 1}) {
      check(signal(dtype, 1, 400, 8, 150, 1), offset, {});
      check(signal(dtype, 1, 400, 8, 150, 3), offset, {});
      check(signal(dtype, 1, 1900, 1, 900, 900), offset, {});
    }
  }
  for (int i = 0; i < 2 * (cuda::kMostUnrolledTaps - 1); ++i) {
    Call call = signal(i % 2 ? DType::kBF16 : DType::kF32, 2, 30, 8, 2 + i / 2, 1);
    call.pad_low[0] = 1, ++call.result_shape[1], call.count_include_pad = false;
    check(call, 0, {});
    call.backward = true, call.operand_shape.swap(call.result_shape);
    check(call, 0, {});
  }
  for (int seed = 0; seed < 24; ++seed) check(long_windows(seed), 0, {48 << 10, 1});
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000;
  for (int seed = 0; seed < std::abs(count); ++seed) {
    const Call call =
        seed % 4 == 1 ? image(seed) : test::random_call(seed, 1, seed % 16 ? 5000 : 60000);
    cuda::Device device;
    if (seed % 11) device.busy_blocks = 1;
    if (seed % 3 == 0 && seed % 16) device.shared_bytes = seed % 4 == 1 ? 4096 : 2048;
    check(call, seed % 5 == 0 ? 1 + seed % 7 : 0, device);
  }
  if (count < 0) reached.clear();
  return test::report(reached, checks);
}
