// Temporary memory. Each buffer is an allocation of its own, so a sanitizer sees any overrun.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace jaxpool::cpu {

class Buffer {
 public:
  // The contents are lost if it has to grow.
  char* reserve(int64_t bytes) {
    if (bytes > capacity_) {
      data_.reset();
      capacity_ = -1;
      data_.reset(static_cast<char*>(operator new(bytes, kCacheLine)));
      capacity_ = bytes;
    }
    return data_.get();
  }

 private:
  static constexpr std::align_val_t kCacheLine{64};
  struct Release {
    void operator()(char* data) const { operator delete(data, kCacheLine); }
  };

  std::unique_ptr<char, Release> data_;
  int64_t capacity_ = -1;
};

// What a `Scratch` takes from.
class Buffers : public std::vector<Buffer> {};

}  // namespace jaxpool::cpu
