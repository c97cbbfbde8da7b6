// Long windows at stride 1, with few lanes, at a constant cost per source. As in scan.cc, each is a
// sum down from a pivot plus a sum up from it. But vectors run along the row, so each first becomes
// its own running sum.

#include "cpu/kernels/few_lanes/sliding_row.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kMostRounds = __builtin_ctz(kWords);

// For one direction: the shifts that make a running sum, and the lanes that hold its totals.
struct Shifts {
  Picks rounds[kMostRounds], totals;
};

struct Prefix : SlidingRow {
  const Shifts* shifts;    // down, then up
  int64_t group, advance;  // the results on one pivot; the whole cells of a vector
  Place lower;             // their sums down from it
};

// Calls f(i, sums) for i = 0, advance, ... below `count`, with the running sums of vector(i).
template <class S, class Vector, class F>
JAXPOOL_INLINE void run(const Shifts shifts, int64_t count, int64_t advance, Vector vector, F f) {
  using V = Reg<S>;
  using Exact = Vec<double, kWidth<S>>;
  Exact exact{};
  for (int64_t i = 0; i < count;) {
    const V older = __builtin_convertvector(exact, V);
    V recent{};
    for (const int64_t end = min(i + kLongestChain * advance, count); i < end; i += advance) {
      V sums = vector(i);
      unroll<__builtin_ctz(kWidth<S>)>(
          [&](auto r) JAXPOOL_LAMBDA { sums += (V)pick((Picks)sums, shifts.rounds[r]); });
      f(i, sums + recent + older);
      recent += (V)pick((Picks)sums, shifts.totals);
    }
    if (i < count) exact += __builtin_convertvector(recent, Exact);
  }
}

template <class Src, class Dst>
void prefix(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  using V = Reg<S>;
  constexpr int W = kWidth<S>;
  const Prefix p = *static_cast<const Prefix*>(arguments);
  S* const lower = at<S>(buffers, p.lower) + W;
  for (int64_t plane = 0; plane < p.planes.count; ++plane) {
    const Src* const src = p.src_of<Src>(buffers, plane);
    Dst* const dst = p.dst_of<Dst>(buffers, plane);
    const S factor = p.of_plane<S>(plane) * S(p.factor);
    for (int64_t first = 0; first < p.lanes; first += p.group) {
      const int64_t pivot = first + p.newest;
      const auto below = [&](int64_t i) JAXPOOL_LAMBDA {
        prefetch(src, (pivot - i) * sizeof(Src) - p.src_ahead);
        return p.anywhere(src, pivot - W - i);
      };
      run<S>(p.shifts[0], p.group, p.advance, below,
             [&](int64_t i, V sums) JAXPOOL_LAMBDA { store<W>(lower + p.group - W - i, sums); });
      const auto above = [&](int64_t i) JAXPOOL_LAMBDA {
        prefetch(src, (pivot + i) * sizeof(Src) + p.src_ahead);
        return p.anywhere(src, pivot + i);
      };
      // What a store writes past its group, the next one replaces.
      run<S>(p.shifts[1], min(p.group, p.lanes - first), p.advance, above,
             [&](int64_t i, V sums) JAXPOOL_LAMBDA {
               sums += load<W>(lower + i);
               const auto put = [&](auto strip, int64_t result) JAXPOOL_LAMBDA {
                 strip.scale(factor, p, result, 0), strip.to(dst + result, 0, p.dst_ahead);
               };
               const int64_t left = p.lanes - first - i;
               if (left >= W) return put(Strip<S, Dst, W, 1>{sums}, first + i);
               for (int64_t l = 0; l < left; ++l)
                 put(Strip<S, Dst, 1, 1>{{{sums[l]}}}, first + i + l);
             });
    }
  }
}

}  // namespace

void plan_prefix(const SlidingRow& row, const Block& block, const Grid& grid, Program& program) {
  const int64_t width = width_of(block), words = kWords / width, step = grid.dilation;
  assert(step <= width);
  const int64_t advance = width / step * step, group = (grid.window - 1) * step;
  Shifts shifts[2];
  for (const bool up : {false, true}) {
    const auto from = [&](auto lane_of) {
      Picks picks;
      for (int i = 0; i < kWords; ++i) {
        const int64_t lane = lane_of(up ? i / words : width - 1 - i / words);
        picks[i] = lane < 0 ? -1 : (up ? lane : width - 1 - lane) * words + i % words;
      }
      return picks;
    };
    for (int r = 0; r < kMostRounds; ++r)
      shifts[up].rounds[r] = from([&](int64_t lane) { return lane - (step << r); });
    shifts[up].totals = from([&](int64_t lane) { return advance - step + lane % step; });
  }
  program.note("prefix");
  const Prefix arguments{row, static_cast<const Shifts*>(program.keep(shifts, sizeof shifts)),
                         group, advance,
                         program.reserve(block.spare, (group + 2 * width) * 4 * words)};
  const Run run =
      with_types(block, [](auto a, auto b) { return prefix<decltype(a), decltype(b)>; });
  program.add(run, &arguments, sizeof arguments);
}

extern const Kernel kPrefix{"prefix", is_sliding_row, plan_sliding_block};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
