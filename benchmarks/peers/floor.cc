// The memory floor: a custom call that only reads its operand and fills its result. No one way of
// doing that is the fastest at every size, so there are several styles.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#ifdef __AVX__
#include <immintrin.h>
#endif

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

typedef uint64_t Vector __attribute__((vector_size(32), may_alias));

// One cache line. XLA aligns its buffers to that.
struct Line {
  Vector low, high;
};

constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kLinesPerStep = 4;
constexpr size_t kPrefetchLines = 32;

// In the order of STYLES in floor.py.
enum Style { kPlain, kPrefetch, kFourStreams, kStreamingStores, kMemset };

struct Chunk {
  const Line* in;
  size_t reads;
  Line* out;
  size_t writes;
  uint8_t fill;
};

template <Style style>
void store(Line* line, Vector value) {
#ifdef __AVX__
  if (style == kStreamingStores) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(&line->low), __m256i(value));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(&line->high), __m256i(value));
    return;
  }
#endif
  if (style == kPrefetch) __builtin_prefetch(line + kPrefetchLines, 1);
  line->low = line->high = value;
}

// A step takes four lines: neighbours, or one from each quarter of the chunk. Reads and writes are
// interleaved, so that both are in flight at once.
template <Style style>
void touch(Chunk chunk) {
  if (style == kMemset) {
    touch<kPlain>({chunk.in, chunk.reads, chunk.out, 0, chunk.fill});
    std::memset(chunk.out, chunk.fill, chunk.writes * sizeof(Line));
    return;
  }
  const size_t reads = chunk.reads / kLinesPerStep, writes = chunk.writes / kLinesPerStep;
  const size_t advance = style == kFourStreams ? 1 : kLinesPerStep;
  const size_t read_gap = style == kFourStreams ? reads : 1;
  const size_t write_gap = style == kFourStreams ? writes : 1;
  const Vector fill = Vector{} + chunk.fill * 0x0101010101010101u;
  const Line* in = chunk.in;
  Line* out = chunk.out;
  Vector low = {}, high = {};
  const auto read = [&](size_t steps) {
    for (; steps; --steps, in += advance) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kLinesPerStep; ++i) {
        if (style == kPrefetch) __builtin_prefetch(in + i + kPrefetchLines);
        low |= in[i * read_gap].low;
        high |= in[i * read_gap].high;
      }
    }
  };
  const auto write = [&](size_t steps) {
    for (; steps; --steps, out += advance) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kLinesPerStep; ++i) store<style>(out + i * write_gap, fill);
    }
  };
  const size_t rounds = std::max<size_t>(std::min(reads, writes), 1);
  for (size_t i = 0, r = reads / rounds, w = writes / rounds; i < rounds; ++i) read(r), write(w);
  read(reads % rounds);
  write(writes % rounds);
  for (size_t i = reads * kLinesPerStep; i < chunk.reads; ++i) low |= chunk.in[i].low;
  for (size_t i = writes * kLinesPerStep; i < chunk.writes; ++i) store<style>(chunk.out + i, fill);
#ifdef __AVX__
  if (style == kStreamingStores) _mm_sfence();
#endif
  low |= high;
  volatile uint64_t sink = low[0] | low[1] | low[2] | low[3];
  (void)sink;
}

constexpr void (*kTouch[])(Chunk) = {touch<kPlain>, touch<kPrefetch>, touch<kFourStreams>,
                                     touch<kStreamingStores>, touch<kMemset>};

// How many chunks of one thread's contiguous share have been taken.
struct alignas(64) Share {
  std::atomic<size_t> taken{0};
};

// Fills the result with the operand's first byte.
ffi::Future read_and_fill(ffi::ThreadPool pool, ffi::AnyBuffer operand,
                          ffi::Result<ffi::AnyBuffer> result, int64_t style, bool threaded) {
  const auto* in = static_cast<const Line*>(operand.untyped_data());
  auto* out = static_cast<Line*>(result->untyped_data());
  const size_t reads = operand.size_bytes() / sizeof(Line);
  const size_t writes = result->size_bytes() / sizeof(Line);
  const uint8_t fill = *static_cast<const uint8_t*>(operand.untyped_data());
  std::memset(out + writes, fill, result->size_bytes() % sizeof(Line));

  const size_t threads = threaded ? std::max<int64_t>(pool.num_threads(), 1) : 1;
  const size_t per_share = (reads + writes) * sizeof(Line) / kChunkBytes / threads + 1;
  const size_t chunks = per_share * threads;
  ffi::CountDownPromise done(chunks);
  ffi::Future future(done);
  // A thread finishes its own share before it helps with the others.
  auto work = [=, shares = std::make_shared<std::vector<Share>>(threads)](size_t thread) mutable {
    for (size_t offset = 0; offset < threads; ++offset) {
      const size_t share = (thread + offset) % threads;
      size_t finished = 0;
      for (size_t taken; (taken = (*shares)[share].taken++) < per_share; ++finished) {
        const size_t i = share * per_share + taken;
        const size_t read = reads * i / chunks, write = writes * i / chunks;
        kTouch[style]({in + read, reads * (i + 1) / chunks - read, out + write,
                       writes * (i + 1) / chunks - write, fill});
      }
      if (finished) done.CountDown(finished);
    }
  };
  for (size_t thread = 1; thread < threads; ++thread) {
    pool.Schedule([work, thread]() mutable { work(thread); });
  }
  work(0);
  return future;
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(MemoryFloor, read_and_fill,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<ffi::AnyBuffer>()
                                  .Ret<ffi::AnyBuffer>()
                                  .Attr<int64_t>("style")
                                  .Attr<bool>("threaded"));
