// Temporary memory. Each buffer is an allocation of its own, so a sanitizer sees any overrun.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <new>

namespace jaxpool::cpu {

// malloc maps a block this large afresh each time, and faulting it in by small pages would take
// several times as long as the pooling.
inline void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 2 << 20;
  constexpr int64_t kLeastMapped = 32 << 20;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kPage - 1) / kPage * kPage;
  if (bytes >= kLeastMapped) madvise(reinterpret_cast<void*>(begin), bytes - kPage, MADV_HUGEPAGE);
#endif
}

constexpr std::align_val_t kCacheLine{64};

struct Buffer : std::unique_ptr<char, void (*)(char*)> {
  explicit Buffer(int64_t bytes)
      : unique_ptr(static_cast<char*>(operator new(bytes, kCacheLine)),
                   [](char* data) { operator delete(data, kCacheLine); }) {
    advise_huge_pages(get(), bytes);
  }
};

}  // namespace jaxpool::cpu
