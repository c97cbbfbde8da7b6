// Lists for the planning halves of kernels, which may not use std::vector (see kernel.h).
#pragma once

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// An array that grows while a block is planned. `keep` copies it for the running half.
template <class T>
class List {
 public:
  explicit List(Program& program, int64_t capacity = 8)
      : program_(&program), data_(borrow(capacity + 1)), capacity_(capacity + 1) {}
  static List of(const T& item, Program& program) {
    List list(program);
    return list.add(item), list;
  }

  void add(const T& item) {
    if (size_ == capacity_) {
      data_ = static_cast<T*>(__builtin_memcpy(borrow(capacity_ *= 2), data_, size_ * sizeof(T)));
    }
    data_[size_++] = item;
  }
  void resize_down(int64_t size) { size_ = size; }
  int64_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& back() const { return data_[size_ - 1]; }

  struct Kept {
    const T* data;
    int64_t size;
    JAXPOOL_INLINE const T* begin() const { return data; }
    JAXPOOL_INLINE const T* end() const { return data + size; }
  };
  Kept keep() const {
    return {static_cast<const T*>(program_->keep(data_, size_ * sizeof(T))), size_};
  }

 private:
  T* borrow(int64_t count) { return static_cast<T*>(program_->borrow(count * sizeof(T))); }

  Program* program_;
  T* data_;
  int64_t size_ = 0, capacity_;
};
template <class T>
using Kept = typename List<T>::Kept;

// Keeps `numbers` in the type of the block's sums. Null stays null.
inline const void* keep_numbers(const double* numbers, int64_t count, const Block& block,
                                Program& program) {
  if (!numbers) return nullptr;
  if (block.src_type == DType::kF64) return program.keep(numbers, count * sizeof(double));
  List<float> floats(program, count);
  for (int64_t i = 0; i < count; ++i) floats.add(numbers[i]);
  return floats.keep().data;
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
