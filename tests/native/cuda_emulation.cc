#include "cuda_emulation.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <vector>

namespace jaxpool::cuda {

Coordinate threadIdx, blockIdx, gridDim;

namespace {

enum class State { kAtBarrier, kDone };

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(32 << 10);
  State state;
  std::vector<std::tuple<void*, const void*, size_t>> copies;
};

std::vector<Fiber> fibers;
std::vector<char> shared;
const std::function<void()>* running;
ucontext_t scheduler;
const void* scheduler_stack;
size_t scheduler_stack_size;

void fail(const char* message) {
  std::printf("block %u: %s\n", blockIdx.x, message);
  std::exit(1);
}

void suspend(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(state == State::kDone ? nullptr : &frames, scheduler_stack,
                                 scheduler_stack_size);
  swapcontext(&fiber.context, &scheduler);
  __sanitizer_finish_switch_fiber(frames, &scheduler_stack, &scheduler_stack_size);
}

void start() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_size);
  (*running)();
  suspend(State::kDone);
}

void resume(unsigned thread) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(&frames, fiber.stack.data(), fiber.stack.size());
  swapcontext(&scheduler, &fiber.context);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

bool all_are(const Fiber* first, size_t count, State state) {
  return std::all_of(first, first + count, [&](const Fiber& f) { return f.state == state; });
}

void run_block(unsigned threads, bool reverse) {
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    makecontext(&fiber.context, start, 0);
  }
  do {
    for (unsigned i = 0; i < threads; ++i) resume(reverse ? threads - 1 - i : i);
  } while (all_are(fibers.data(), threads, State::kAtBarrier));
  if (!all_are(fibers.data(), threads, State::kDone)) fail("threads miss a barrier");
}

}  // namespace

void __syncthreads() { suspend(State::kAtBarrier); }

void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes)
    fail("a copy is not aligned");
  std::memset(to, 0x7b, bytes);
  fibers[threadIdx.x].copies.emplace_back(to, from, bytes);
}

void __pipeline_wait_prior(size_t) {
  for (const auto& [to, from, bytes] : fibers[threadIdx.x].copies) std::memcpy(to, from, bytes);
  fibers[threadIdx.x].copies.clear();
}

char* shared_memory() { return shared.data(); }

void emulate(unsigned grid, unsigned threads, int shared_bytes, bool reverse,
             const std::function<void()>& kernel) {
  fibers.resize(threads);
  running = &kernel;
  gridDim.x = grid;
  for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x) {
    shared = std::vector<char>(shared_bytes, 0x7b);  // exactly sized, and poisoned
    run_block(threads, reverse);
  }
}

}  // namespace jaxpool::cuda
