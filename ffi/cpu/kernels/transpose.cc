// Windows of any kind with few lanes. Planes become lanes, for a kernel that needs many.

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

void gather(const Block&, const Table&, Scratch);
void scan(const Block&, const Table&, Scratch);

namespace {

constexpr int64_t kLinesBytes = 16 << 10;  // short rows go many at a time, up to this much
constexpr int64_t kBytesAhead = 512;

using Inner = void (*)(const Block&, const Table&, Scratch);

template <class Src, class Dst>
struct Transposed {
  using S = Sum<Src>;
  static constexpr int W = kWidth<S>, Q = kQuad<S>;
  using V = Reg<S>;
  using Quad = Reg<S, Q>;

  // Once for each cache line of a row, fetches a later one of every row.
  template <class T>
  JAXPOOL_INLINE static void prefetch_rows(const T* at, int64_t pitch, int64_t i) {
    if (i * sizeof(T) % 64) return;
    unroll<W>([&](auto r) JAXPOOL_LAMBDA { prefetch<1>(at + r * pitch, kBytesAhead); });
  }

  // At least W rows of at least Q elements become the lanes of `lines`, and back.
  __attribute__((noinline)) static void to_lanes(const Src* src, Loop rows, int64_t length,
                                                 S* lines, const Prefetching& fetching) {
    const int64_t pitch = rows.src_pitch, line = rows.count;
    Pacer pacer(fetching.next_tile);
    for (int64_t next_row = 0; next_row < line; next_row += W) {
      const int64_t row = min(next_row, line - W);
      for (int64_t next = 0; next < length; next += Q) {
        const int64_t i = min(next, length - Q);
        pacer.did(3 * Q);
        const Src* at = src + row * pitch + i;
        if (fetching.src_ahead) prefetch_rows(at, pitch, next);
        V v[Q];
        unroll<Q>([&](auto r) JAXPOOL_LAMBDA {
          Quad quads[W / Q];
          unroll<W / Q>([&](auto q)
                            JAXPOOL_LAMBDA { quads[q] = load<Q>(at + (q * Q + r) * pitch); });
          v[r] = join_quads(quads);
        });
        transpose_quads(v);
        unroll<Q>([&](auto j) JAXPOOL_LAMBDA { store<W>(lines + (i + j) * line + row, v[j]); });
      }
    }
  }

  __attribute__((noinline)) static void to_rows(const S* lines, Loop rows, int64_t length, Dst* dst,
                                                const Prefetching& fetching) {
    const int64_t pitch = rows.dst_pitch, line = rows.count;
    Pacer pacer(fetching.next_tile);
    for (int64_t next_row = 0; next_row < line; next_row += W) {
      const int64_t row = min(next_row, line - W);
      for (int64_t next = 0; next < length; next += Q) {
        const int64_t i = min(next, length - Q);
        pacer.did(3 * Q);
        Dst* at = dst + row * pitch + i;
        if (fetching.dst_ahead) prefetch_rows(at, pitch, next);
        V v[Q];
        unroll<Q>([&](auto j) JAXPOOL_LAMBDA { v[j] = load<W>(lines + (i + j) * line + row); });
        transpose_quads(v);
        unroll<Q>([&](auto r) JAXPOOL_LAMBDA {
          unroll<W / Q>([&](auto q) JAXPOOL_LAMBDA {
            store<Q>(at + (q * Q + r) * pitch, quad_of<q.value>(v[r]));
          });
        });
      }
    }
  }

  static void run(const Block& block, const Table& table, Scratch scratch, Inner inner) {
    const Loop& planes = block.planes;
    const int64_t in = table.sources * block.lanes, out = table.results * block.lanes;
    const int64_t fitting = kLinesBytes / ((in + out) * W * sizeof(S)) / 4 * 4;
    const int64_t usual = max(fitting, (4 + block.lanes - 1) / block.lanes) * W;
    const int64_t most = min(usual + 2 * W, planes.count);  // no short group is left at the end
    S* sources = static_cast<S*>(scratch.take(in * most * sizeof(S)));
    S* results = static_cast<S*>(scratch.take(out * most * sizeof(S)));
    S* factors = static_cast<S*>(scratch.take(block.lanes * most * sizeof(S)));
    const double* of_plane = block.scaling.planes;
    Lookahead* const ahead = block.prefetching.next_tile;

    Block lanes = block;
    lanes.src = sources;
    lanes.dst = results;
    lanes.src_type = lanes.dst_type = std::is_same_v<S, double> ? DType::kF64 : DType::kF32;
    lanes.prefetching = {0, 0, ahead};
    lanes.planes = {1, 0, 0};
    lanes.scaling.planes = nullptr;
    lanes.scaling.lanes = of_plane ? factors : nullptr;
    Loop rows = planes;
    for (int64_t first = 0; first < planes.count; first += rows.count) {
      const int64_t line = rows.count = planes.count - first <= most ? planes.count - first : usual;
      const Src* src = static_cast<const Src*>(block.src) + first * planes.src_pitch;
      Dst* dst = static_cast<Dst*>(block.dst) + first * planes.dst_pitch;
      const auto each = [&](int64_t length, auto f) JAXPOOL_LAMBDA {
        for (int64_t i = 0; i < length; ++i) {
          for (int64_t r = 0; r < line; ++r) f(i, r);
        }
      };
      if (line >= W && in >= Q) {
        to_lanes(src, rows, in, sources, block.prefetching);
      } else {
        each(in, [&](int64_t i, int64_t r) {
          sources[i * line + r] = load<1>(src + r * rows.src_pitch + i)[0];
        });
      }
      for (int64_t c = 0; of_plane && c < block.lanes; ++c) {
        int64_t r = 0;
        for (Vec<double, Q> some; r + Q <= line; r += Q) {
          __builtin_memcpy(&some, of_plane + first + r, sizeof some);
          store<Q>(factors + c * line + r, __builtin_convertvector(some, Quad));
        }
        for (; r < line; ++r) factors[c * line + r] = of_plane[first + r];
      }
      lanes.lanes = lanes.src_pitch = lanes.dst_pitch = block.lanes * line;
      inner(lanes, table, scratch);
      if (line >= W && out >= Q) {
        to_rows(results, rows, out, dst, block.prefetching);
      } else {
        each(out, [&](int64_t i, int64_t r) {
          store<1>(dst + r * rows.dst_pitch + i, load<1>(results + i * line + r));
        });
      }
    }
  }
};

void transposed(const Block& block, const Table& table, Scratch scratch, Inner inner) {
  assert(block.src_pitch == block.lanes && block.dst_pitch == block.lanes && !block.scaling.lanes);
  with_types<Transposed>(block, table, scratch, inner);
}

}  // namespace

void transposed_gather(const Block& block, const Table& table, Scratch scratch) {
  transposed(block, table, scratch, gather);
}

void transposed_scan(const Block& block, const Table& table, Scratch scratch) {
  transposed(block, table, scratch, scan);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
