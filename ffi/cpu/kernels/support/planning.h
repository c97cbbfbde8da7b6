// What the planning halves of the kernels share.
#pragma once

#include <cassert>

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// The hardware's prefetcher stops at each page. This is far enough to hide the latency of memory,
// and near enough for the nearest cache. Steps that take turns each need twice the lead.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kFurthestAhead = 32 << 10;  // that the nearest cache still holds

// Where several rows are read or written side by side, a lead that ends in another of them would
// come too late. So it passes them all, or stays mostly within its own.
inline int64_t lead_over(int64_t ahead, int64_t rows, int64_t row_bytes) {
  const int64_t within = min(ahead, row_bytes / 2), all = rows * row_bytes;
  if (rows <= 1 || within == ahead) return ahead;
  return all <= kFurthestAhead ? max(ahead, all) : within;
}

// The baseline of x86 serves only CPUs from before 2013, so it gets few forms of each kernel.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kIsFallback = true;
#else
constexpr bool kIsFallback = false;
#endif

using Planner = void(const Block&, Program&);
Planner plan_block;                 // in kernels.cc: hands a block to the kernel that suits it
Planner plan_gather, plan_permute;  // which other kernels build on
bool can_halve(const Block&);
bool has_short_lines(const Block&);
// Plans `group` planes at a time, unless the taps that share a load lie too far apart.
bool plan_packed(const Block&, int64_t group, int64_t slots, Program&);
// A gather whose sources are the sums of `count` arrays, which are laid out alike.
void plan_sum_of_arrays(const Block&, const Place* arrays, int64_t count, Program&);
// A slide or a prefix, whose block has a row of results as its lanes. All else counts elements too.
void plan_slid_row(const Block&, const Grid&, int64_t sources, const double* weights, Program&);

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t width_of(const Block& block) {
  return JAXPOOL_VECTOR_BYTES / size_of(sum_type(block.src_type));
}

// The positions where a grid's windows might start, if its stride were 1.
inline int64_t starts_of(const Windows& w) {
  return (w.results - 1) * (w.grid.backward ? 1 : w.grid.stride) + 1;
}

// How far a result's first tap lies from it, at stride 1.
inline int64_t origin_of(const Grid& grid) { return grid.backward ? -grid.origin : grid.origin; }

// slide.cc shifts by up to a vector, which only the widest ones do in one instruction.
constexpr int kLeastSlidBytes = 64;
inline bool can_double(int64_t taps, int64_t step, int64_t width) {
  return JAXPOOL_VECTOR_BYTES >= kLeastSlidBytes && taps / 2 * step <= width;
}

// prefix.cc works in groups of a window's length, which must be several vectors. A row can
// slide if either takes it.
constexpr int64_t kLeastPrefixVectors = 8;
inline bool can_slide(int64_t taps, int64_t step, int64_t width) {
  return can_double(taps, step, width) ||
         (2 * step <= width && taps * step >= kLeastPrefixVectors * width);
}

constexpr int64_t kLeastSlidVectors = 4;  // that repay the lead of a row

// An array that grows, while a block is planned.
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

// Keeps `numbers`, unless they are null, in the type of the block's sums.
inline const void* keep_numbers(const double* numbers, int64_t count, const Block& block,
                                Program& program) {
  if (!numbers) return nullptr;
  if (block.src_type == DType::kF64) return program.keep(numbers, count * sizeof(double));
  List<float> floats(program, count);
  for (int64_t i = 0; i < count; ++i) floats.add(numbers[i]);
  return floats.keep().data;
}

template <class T>
JAXPOOL_INLINE T* at(Buffers buffers, Place place) {
  return reinterpret_cast<T*>(buffers[place.buffer] + place.bytes);
}

// What every kernel's arguments start with: a block, but for its windows.
struct Frame {
  Place src, dst;
  Loop planes;
  int64_t lanes, divides;
  int64_t src_ahead, dst_ahead;      // the bytes to prefetch ahead of each access, or 0
  const void *of_planes, *of_lanes;  // factors, in the type of the sums
  float offset, nudge;               // which moves a tie away from zero
  int64_t zero_point;

  // More than two streams of sources share the lead, or their prefetches would crowd out the loads.
  Frame(const Block& block, Program& program, int64_t streams = 1)
      : src(block.src),
        dst(block.dst),
        planes(block.planes),
        lanes(block.lanes),
        divides(block.scaling.divides),
        src_ahead(src.buffer != kOperand ? 0 : kBytesAhead << (dst.buffer != kResult)),
        dst_ahead(dst.buffer != kResult ? 0 : kBytesAhead << (src.buffer != kOperand)),
        of_planes(keep_numbers(block.scaling.planes, planes.count, block, program)),
        of_lanes(keep_numbers(block.scaling.lanes, lanes, block, program)),
        offset(block.scaling.centres ? 0 : block.scaling.offset),
        nudge(block.scaling.ties_away ? 1 + 0x1p-23f : 1),
        zero_point(block.scaling.zero_point) {
    if (streams > 2) src_ahead = 2 * src_ahead / streams;
    if (!block.outer_axes) return;
    const Windows& w = block.outer[block.outer_axes - 1];
    if (!w.grid.window) return;  // the period of other windows is not a count of rows
    src_ahead = lead_over(src_ahead, w.shift, w.src_pitch * size_of(block.src_type));
    dst_ahead = lead_over(dst_ahead, w.period, w.dst_pitch * size_of(block.dst_type));
  }

  template <class T>
  JAXPOOL_INLINE const T* src_of(Buffers buffers, int64_t plane) const {
    return at<T>(buffers, src) + plane * planes.src_pitch;
  }
  template <class T>
  JAXPOOL_INLINE T* dst_of(Buffers buffers, int64_t plane) const {
    return at<T>(buffers, dst) + plane * planes.dst_pitch;
  }
  template <class S>
  JAXPOOL_INLINE S of_plane(int64_t plane) const {
    return of_planes ? static_cast<const S*>(of_planes)[plane] : 1;
  }

  // Turns N vectors of sums into what is stored, given factor(i) for each.
  template <class Src, class Dst, int N, class V, class Factor>
  JAXPOOL_INLINE void finish(V* v, Factor factor) const {
    if (sizeof(Src) != 2 && sizeof(Dst) != 2 && divides) {
      unroll<N>([&](auto i) JAXPOOL_LAMBDA { v[i] /= factor(i); });
    } else {
      unroll<N>([&](auto i) JAXPOOL_LAMBDA { v[i] *= factor(i); });
    }
    unroll<N>([&]([[maybe_unused]] auto i) JAXPOOL_LAMBDA {
      if constexpr (sizeof(Src) == 1 || sizeof(Dst) == 1) v[i] -= offset;
      // From 2^23 on, floats are whole numbers, and their low bits hold them.
      if constexpr (sizeof(Dst) == 1)
        v[i] = (V)((Mask<V>)(v[i] * nudge + 0x1.8p23f) + int32_t(zero_point));
    });
  }
};

inline Place shifted(Place place, int64_t elements, DType dtype) {
  return {place.buffer, place.bytes + elements * size_of(dtype)};
}

// Where a span's tap lies among the sources, and its weight.
inline int64_t source_of(const Windows& w, const Span& span, int64_t tap) {
  return w.map ? w.map[span.first + tap * w.step] : span.first + tap * w.step;
}
inline double weight_of(const Windows& w, const Span& span, int64_t tap) {
  return w.weights ? w.weights[span.first + tap * w.step] : 1;
}

// An element of the results, counted over the ends of rows: its window, where its source 0 lies,
// and its whole factor.
struct Element {
  Span span;
  int64_t origin;
  double factor;

  Element(const Block& block, int64_t place, const double* of_planes) {
    const int64_t lane = place % block.lanes, result = place / block.lanes;
    const int64_t plane = result / block.along.results;
    span = block.along.spans[result % block.along.results];
    origin = plane * block.planes.src_pitch + lane;
    factor = block.scaling.all * span.factor * (of_planes ? of_planes[plane] : 1) *
             (block.scaling.lanes ? block.scaling.lanes[lane] : 1);
  }
};

// A slot is the place of one tap in a vector that pack.cc has picked.
constexpr int64_t kLeastSlots = 4;        // of a window; shorter ones permute as fast
constexpr double kSlotCost = 3;           // a load, a pick and a step of halving
constexpr int64_t kLeastPackedCells = 8;  // of a vector; with fewer, permuting measures faster

// What permute.cc costs for each result, in unaligned loads, and whether pack.cc costs less.
struct Permuting {
  int64_t width, slots = kLeastSlots;  // of each window: a power of two that holds the longest
  double plain_cost = 0;
  bool can_pack;

  explicit Permuting(const Block& block) : width(width_of(block)) {
    const Windows& w = block.along;
    // After a lone window on one lane, the next is that of the next plane, whatever the stride.
    const int64_t shift =
        w.results * block.lanes == 1 ? max(block.planes.src_pitch, w.shift) : w.shift;
    const double loads_of_tap =
        min(max(shift, w.period) * block.lanes, width * w.period) / double(width * w.period);
    for (const Span* span = w.spans; span < w.spans + w.results; ++span) {
      plain_cost += span->count * loads_of_tap / w.results;
      while (slots < span->count) slots *= 2;
    }
    can_pack = !w.weights && shift > w.period && block.lanes * kLeastPackedCells <= width &&
               slots * w.step * w.src_pitch <= width;
  }

  double packed_cost() const { return kSlotCost * slots / width; }
  bool packs() const { return can_pack && slots <= width && packed_cost() < plain_cost; }
  double cost() const { return packs() ? packed_cost() : plain_cost; }
};

// Whether result j is result i again, `shift` sources further.
inline bool recurs(const Windows& w, int64_t i, int64_t j, int64_t shift) {
  const Span &a = w.spans[i], &b = w.spans[j];
  bool alike = a.count == b.count && a.factor == b.factor;
  for (int64_t t = 0; alike && t < (w.map || w.weights ? a.count : min(a.count, 1)); ++t) {
    alike = source_of(w, a, t) + shift == source_of(w, b, t) &&
            weight_of(w, a, t) == weight_of(w, b, t);
  }
  return alike;
}

inline Block part_of(Block block, int64_t begin, int64_t end) {
  block.along.spans += begin;
  block.along.results = end - begin;
  block.along.grid = {};
  block.dst = shifted(block.dst, begin * block.along.dst_pitch, block.dst_type);
  return block;
}

// The elements that can be read from the start of the last `count` planes.
inline int64_t readable_from_last(const Block& block, int64_t count) {
  return block.readable - (block.planes.count - count) * block.planes.src_pitch;
}

inline Block planes_of(Block block, int64_t begin, int64_t end) {
  block.planes.count = end - begin;
  block.src = shifted(block.src, begin * block.planes.src_pitch, block.src_type);
  block.dst = shifted(block.dst, begin * block.planes.dst_pitch, block.dst_type);
  block.readable -= begin * block.planes.src_pitch;
  if (block.scaling.planes) block.scaling.planes += begin;
  return block;
}

// One of the planes, with a loop inside it in their place.
inline Block within_plane(Block block, int64_t plane, const Loop& loop) {
  block = planes_of(block, plane, plane + 1);
  if (block.scaling.planes) block.scaling.all *= *block.scaling.planes;
  block.planes = loop, block.scaling.planes = nullptr;
  return block;
}

// A copy whose lanes are whole rows of the block's results, with their factors.
inline Block as_one_row(Block block, Program& program) {
  const double* const of_lanes = block.scaling.lanes;
  const int64_t lanes = block.lanes, all = block.along.results * lanes;
  List<double> factors(program, all);
  bool varies = false;
  for (int64_t i = 0; i < all; ++i) {
    factors.add(block.along.spans[i / lanes].factor * (of_lanes ? of_lanes[i % lanes] : 1));
    varies |= factors.back() != 1;
  }
  block.lanes = all, block.along = kCopy, block.scaling.lanes = varies ? factors.begin() : nullptr;
  return block;
}

// The weight of each element of a row of sources, or null.
inline const double* weights_by_element(const Block& block, Program& program) {
  const Windows& w = block.along;
  if (!w.weights) return nullptr;
  List<double> weights(program, w.sources * block.lanes);
  for (int64_t i = 0; i < w.sources * block.lanes; ++i) weights.add(w.weights[i / block.lanes]);
  return weights.begin();
}

// The results between the borders: whole periods that are all alike.
struct Interior {
  int64_t begin, end;

  explicit Interior(const Windows& w) : begin(max(w.results - w.period, 0) / 2), end(begin) {
    while (end + w.period < w.results && recurs(w, end, end + w.period, w.shift)) ++end;
    while (end > begin && begin > 0 && recurs(w, begin - 1, begin - 1 + w.period, w.shift)) --begin;
    end = min(begin + ((end - begin) / w.period + 1) * w.period, w.results);
  }

  // Plans the other results, with enough of their neighbours to fill a vector.
  void plan_borders(const Block& block, Planner plan, Program& program) const {
    const int64_t all = block.along.results,
                  least = min(ceil_div(width_of(block), block.lanes), all);
    if (begin > 0) plan(part_of(block, 0, max(begin, least)), program);
    if (end < all) plan(part_of(block, min(end, all - least), all), program);
  }

  // Plans each plane as a block whose planes are the periods, and then the borders.
  void plan_periods(const Block& block, Planner plan, Program& program) const {
    const Windows& w = block.along;
    assert((end - begin) % w.period == 0);
    const Loop periods{(end - begin) / w.period, w.shift * w.src_pitch, w.period * w.dst_pitch};
    for (int64_t plane = 0; plane < block.planes.count; ++plane)
      plan(within_plane(part_of(block, begin, begin + w.period), plane, periods), program);
    plan_borders(block, plan, program);
  }
};

// Returns choose(Src{}, Dst{}) for the block's types. Sums are one of them, or they agree.
template <class Typed, class Choose>
Run with_types(const Typed& block, Choose choose) {
  const DType src = block.src_type, dst = block.dst_type;
  if (src == DType::kF64) return choose(double{}, double{});
  if (src == DType::kF32 && dst == src) return choose(float{}, float{});
  // Both 8-bit types are stored alike.
  const auto from_byte = [&](auto byte) -> Run {
    return is_byte(dst) ? choose(byte, uint8_t{}) : choose(byte, float{});
  };
  if (is_byte(src)) return src == DType::kI8 ? from_byte(int8_t{}) : from_byte(uint8_t{});
  if (is_byte(dst)) return choose(float{}, uint8_t{});
  const auto with_half = [&](auto half) -> Run {
    if (src == DType::kF32) return choose(float{}, half);
    return dst == DType::kF32 ? choose(half, float{}) : choose(half, half);
  };
  return src == DType::kBF16 || dst == DType::kBF16 ? with_half(BF16{}) : with_half(F16{});
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
