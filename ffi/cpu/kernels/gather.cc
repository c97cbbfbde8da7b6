// Short windows of any kind. Each run of like windows is a sweep, whose vectors run along the
// lanes.

#include "cpu/kernels/strip.h"
#include "cpu/kernels/sweep.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kLongRowBytes = 1024;  // such rows repay a sweep each, in the order of memory
// More copies of a result are made from the first, in the order of memory, not from registers.
constexpr int64_t kMostStoredCopies = 2;
constexpr int64_t kLeastReplicatedBytes = 256;
constexpr int64_t kLeastSweptStrips = 10;  // that repay the start of a sweep

// Lists the taps of a span in every source row. Returns any weight that all of them share.
double list_taps(const Block& block, const Table& table, const Span& span, Sweep& sweep) {
  const Rows& rows = block.rows;
  const int64_t size = size_of(block.src_type), pitch = table.step * block.src_pitch;
  assert(rows.sources * span.count <= kMostTaps);
  sweep.taps = 0;
  sweep.weighted = false;
  for (int64_t r = 0; r < rows.sources; ++r) {
    for (int64_t j = 0; j < span.count; ++j, ++sweep.taps) {
      sweep.offsets[sweep.taps] = (rows.src[r] + j * pitch) * size;
      const double weight = table.weights ? table.weights[span.first + j * table.step] : 1;
      sweep.weights[sweep.taps] = weight * rows.weights[r];
      sweep.weighted |= sweep.weights[sweep.taps] != sweep.weights[0];
    }
  }
  if (sweep.weighted || sweep.taps == 0) return 1;
  const double shared = sweep.weights[0];
  for (int t = 0; t < sweep.taps; ++t) sweep.weights[t] = 1;
  return shared;
}

// Copies `bytes`, at least a vector, from each of `rows` to `count` other places: places[1], ... or
// else 1, ... times `pitch` further. These pitches are in bytes.
void replicate(char* first, int64_t bytes, Loop rows, const int64_t* places, int64_t count,
               int64_t pitch, const Prefetching& prefetching) {
  using V = Reg<float>;
  constexpr int64_t n = sizeof(V);
  const int64_t ahead = prefetching.dst_ahead;
  Pacer pacer(prefetching.next_tile);
  for (int64_t row = 0; row < rows.count; ++row) {
    char* const from = first + row * rows.dst_pitch;
    for (int64_t c = 1; c <= count; ++c) {
      char* const to = from + (places ? places[c] : c) * pitch;
      const auto move = [&](int64_t i)
                            JAXPOOL_LAMBDA { store_bytes<n>(to + i, load_bytes<V>(from + i)); };
      int64_t i = 0;
      for (; i + 4 * n <= bytes; i += 4 * n) {
        prefetch<4 * n>(to + i, ahead);
        unroll<4>([&](auto u) JAXPOOL_LAMBDA { move(i + u * n); });
      }
      prefetch<2 * n>(to + i, ahead);
      for (; i + n < bytes; i += n) move(i);
      move(bytes - n);
      pacer.did(bytes / n);
    }
  }
}

void sweep_runs(const Block& block, const Table& table) {
  const int64_t src_size = size_of(block.src_type), dst_size = size_of(block.dst_type);
  const int64_t bytes = block.lanes * dst_size;
  const Loop& planes = block.planes;
  Sweep sweep;
  sweep.src_type = block.src_type, sweep.dst_type = block.dst_type;
  sweep.prefetching = block.prefetching;
  sweep.scaling = block.scaling;
  sweep.places = block.rows.dst, sweep.place_count = block.rows.results;
  sweep.copy_pitch = block.dst_pitch;

  for (const Run* run = table.runs; run < table.runs + table.run_count; ++run) {
    const Span& span = *run->span;
    const double factor = block.scaling.all * span.factor * list_taps(block, table, span, sweep);
    const Loop along{run->repeats, run->shift * block.src_pitch, run->spacing * block.dst_pitch};
    const bool copies_later = span.copies > kMostStoredCopies && bytes >= kLeastReplicatedBytes;
    sweep.copies = copies_later ? 1 : span.copies;

    // A sweep has one loop, which is the longer of the two.
    const bool long_rows = along.count >= kGroup && along.count * bytes >= kLongRowBytes;
    const bool goes_along = along.count >= planes.count || long_rows;
    const bool overlaps =
        goes_along && run->shift == table.step && span.count >= 3 && sweep.taps > 0;
    const Loop &outer = goes_along ? planes : along, &inner = goes_along ? along : planes;
    const double* of_outer = goes_along ? block.scaling.planes : nullptr;
    sweep.scaling.planes = goes_along ? nullptr : block.scaling.planes;
    const bool is_one_row = inner.src_pitch == block.lanes && inner.dst_pitch == block.lanes &&
                            !sweep.scaling.planes && !sweep.scaling.lanes;
    for (int64_t i = 0; i < outer.count; ++i) {
      sweep.src =
          shifted(block.src, (span.first * block.src_pitch + i * outer.src_pitch) * src_size);
      sweep.dst = static_cast<char*>(block.dst) +
                  (span.place * block.dst_pitch + i * outer.dst_pitch) * dst_size;
      sweep.rows = inner;
      sweep.lanes = block.lanes;
      sweep.scaling.all = of_outer ? factor * of_outer[i] : factor;
      if (!(overlaps && sum_overlaps(sweep, span.count))) {
        if (is_one_row) sweep.lanes *= inner.count, sweep.rows.count = 1;
        sum_taps(sweep);
      }
      for (int64_t r = 0; copies_later && r < block.rows.results; ++r) {
        replicate(sweep.dst + block.rows.dst[r] * dst_size, bytes,
                  {inner.count, 0, inner.dst_pitch * dst_size}, nullptr, span.copies - 1,
                  block.dst_pitch * dst_size, block.prefetching);
      }
    }
  }
}

}  // namespace

void gather(const Block& block, const Table& table, Scratch) {
  const Loop& planes = block.planes;
  const int64_t size = size_of(block.dst_type), row_bytes = table.results * block.lanes * size;
  if (block.rows.results > kMostStoredCopies && block.dst_pitch == block.lanes &&
      row_bytes >= JAXPOOL_VECTOR_BYTES) {
    Block first = block;
    first.rows.results = 1;
    gather(first, table, {});
    return replicate(static_cast<char*>(block.dst), row_bytes,
                     {planes.count, 0, planes.dst_pitch * size}, block.rows.dst,
                     block.rows.results - 1, size, block.prefetching);
  }
  const int64_t strips =
      block.lanes * size_of(sum_type(block.src_type)) / (4 * JAXPOOL_VECTOR_BYTES);
  const int64_t usual_rows = max(table.size / table.run_count, planes.count);
  const int64_t copies = table.results / table.size;
  const int64_t usual_strips = usual_rows * (strips > 1 ? strips * copies : 1);
  usual_strips < kLeastSweptStrips ? sum_spans(block, table) : sweep_runs(block, table);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
