// Measures what a worker allocates. It must not grow with the batch, and only long windows may take
// more than the second-level cache holds.

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "cpu/runtime/cache.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/job.h"

using namespace jaxpool;

namespace {

int64_t allocated = 0;  // never less than the peak

struct Case {
  std::vector<int64_t> sizes;
  int64_t channels, window, stride, most_bytes;
};

int64_t bytes_for(const Case& c, int64_t batch, bool backward) {
  Call call{DType::kF32, backward, {batch}, {batch}, {}, {}, {}, {}, {}, {}, false, 0};
  for (int64_t size : c.sizes) {
    call.axes.push_back(call.operand_shape.size());
    call.operand_shape.push_back(size);
    const int64_t pad = c.window > c.stride ? c.window / 2 : 0;
    call.result_shape.push_back((size + 2 * pad - c.window) / c.stride + 1);
    call.window.push_back(c.window), call.stride.push_back(c.stride), call.dilation.push_back(1);
    call.pad_low.push_back(pad), call.pad_high.push_back(pad);
  }
  call.operand_shape.push_back(c.channels), call.result_shape.push_back(c.channels);
  if (backward) call.operand_shape.swap(call.result_shape);
  const cpu::Plan plan = cpu::make_plans(make_problem(call), cpu::instruction_set())[0];
  const cpu::Schedule schedule(plan, cpu::instruction_set());

  // Only the pages of the first tiles are ever touched.
  const int64_t size = plan.problem.bytes();
  char* memory = static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  allocated = 0;
  cpu::Worker worker(schedule, {memory, memory + plan.problem.source_elements() * sizeof(float)});
  for (int64_t tile = 0; tile < std::min<int64_t>(schedule.tiles, 6); ++tile) worker.run(tile);
  munmap(memory, size);
  return allocated;
}

// A few large means also keep the sums of their parts, which a whole job allocates.
int64_t bytes_in_parts(int64_t cells) {
  const Call call{DType::kF32, false, {2, cells, 64}, {2, 1, 64}, {1}, {0}, {1}, {1},
                  {0},         {0},   false,          0};
  const auto schedules = cpu::schedules_for(make_problem(call));
  std::vector<float> operand(2 * cells * 64), result(2 * 64);
  allocated = 0;
  cpu::Job(schedules, {operand.data(), result.data()}, 1, [](std::exception_ptr, bool) {}).work(0);
  return schedules->size() > 1 ? allocated : 0;
}

}  // namespace

void* operator new(size_t bytes) { return allocated += bytes, std::malloc(bytes); }
void* operator new(size_t bytes, std::align_val_t) {
  return allocated += bytes, std::aligned_alloc(64, (bytes + 63) / 64 * 64);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t) noexcept { std::free(data); }
void operator delete(void* data, std::align_val_t) noexcept { std::free(data); }
void operator delete(void* data, size_t, std::align_val_t) noexcept { std::free(data); }

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  constexpr int64_t kCache = 1 << 20;
  const Case cases[] = {
      {{112, 112}, 64, 3, 2, kCache},        {{112, 112}, 1, 3, 1, kCache},
      {{14, 14}, 1, 5, 3, kCache},           {{10'000'000}, 3, 2, 1, kCache},
      {{1200, 1200}, 3, 600, 600, kCache},   {{64, 64, 64}, 16, 3, 1, kCache},
      {{1024, 1024}, 1, 127, 1, 2 * kCache},
  };
  int failed = 0;
  for (const Case& c : cases) {
    for (bool backward : {false, true}) {
      const int64_t few = bytes_for(c, c.sizes[0] < 100 ? 2560 : 16, backward);
      const int64_t many = bytes_for(c, c.sizes[0] < 100 ? 25600 : 160, backward);
      std::printf("window %5lld: %8lld bytes, and %8lld for ten times the batch\n",
                  static_cast<long long>(c.window), static_cast<long long>(few),
                  static_cast<long long>(many));
      failed += few == 0 || many > few + few / 10 || many > c.most_bytes;  // tiles are evened out
    }
  }
  const int64_t few = bytes_in_parts(1 << 16), many = bytes_in_parts(1 << 18);
  std::printf("in parts: %lld bytes, and %lld for four times the cells\n",
              static_cast<long long>(few), static_cast<long long>(many));
  failed += few == 0 || many > few || many > kCache;
  std::printf("%d passed, %d failed\n", static_cast<int>(2 * std::size(cases)) + 1 - failed,
              failed);
  return failed > 0;
}
