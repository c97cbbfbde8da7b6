// Windows at stride 1 that span up to two vectors, with few lanes. Vectors run along the row, and
// the sums grow in registers: each round doubles their taps, and may then add one more.

#include "cpu/kernels/few_lanes/sliding_row.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kVectors = 6;      // this many at a time hide the latency of the rounds
constexpr int kMostGrowths = 8;  // 31 taps need this many

// One round. It adds the sums that lie `shift` elements back to the sums here, which doubles their
// taps, or else to the cells here, which adds one tap.
struct Growth {
  int64_t shift, doubles;
};

struct Slide : SlidingRow {
  Kept<Growth> growths;
  int64_t lead;  // how far the first tap of result 0 lies before its last, in whole vectors
};

template <class Src, class Dst>
void slide(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  using V = Reg<S>;
  constexpr int W = kWidth<S>, U = kVectors;
  const Slide s = *static_cast<const Slide*>(arguments);
  Picks shifts[kMostGrowths];
  V before[kMostGrowths] = {}, last{};  // what one row leaves here reaches no result of the next
  for (int64_t g = 0; g < s.growths.size; ++g)
    shifts[g] = lanes_from<S>(W - s.growths.data[g].shift);
  for (int64_t plane = 0; plane < s.planes.count; ++plane) {
    const Src* const src = s.src_of<Src>(buffers, plane);
    Dst* const dst = s.dst_of<Dst>(buffers, plane);
    const S factor = s.of_plane<S>(plane) * S(s.factor);
    for (int64_t result = -s.lead; result < s.lanes; result += U * W) {
      const int64_t first = s.newest + result;
      prefetch<U * W * sizeof(Src)>(src, first * sizeof(Src) + s.src_ahead);
      V cells[U];
      if (first >= 0 && first + U * W <= s.sources) {
        unroll<U>([&](auto u) JAXPOOL_LAMBDA { cells[u] = s.inside(src, first + u * W); });
      } else {
        unroll<U>([&](auto u) JAXPOOL_LAMBDA { cells[u] = s.anywhere(src, first + u * W); });
      }
      Strip<S, Dst, W, U, 2> sums;
      unroll<U>([&](auto u) JAXPOOL_LAMBDA { sums.v[u] = cells[u]; });
      for (int64_t g = 0; g < s.growths.size; ++g) {
        V earlier[U];
        unroll<U>([&](auto u) JAXPOOL_LAMBDA {
          earlier[u] = pick(u ? sums.v[max(u - 1, 0)] : before[g], sums.v[u], shifts[g]);
        });
        before[g] = sums.v[U - 1];
        if (s.growths.data[g].doubles) {
          unroll<U>([&](auto u) JAXPOOL_LAMBDA { sums.v[u] += earlier[u]; });
        } else {
          unroll<U>([&](auto u) JAXPOOL_LAMBDA { sums.v[u] = earlier[u] + cells[u]; });
        }
      }
      if (result >= 0 && result + U * W <= s.lanes) {
        last = sums.v[U - 1];
        sums.scale(factor, s, result, (U - 2) * W);
        sums.to(dst + result, (U - 2) * W, s.dst_ahead);
        continue;
      }
      unroll<U>([&](auto u) JAXPOOL_LAMBDA {
        const int64_t i = result + u * W, end = s.lanes - W;
        Strip<S, Dst, W, 1> one{i > end ? pick(last, sums.v[u], lanes_from<S>(W + end - i))
                                        : sums.v[u]};
        last = sums.v[u];
        if (i >= 0 && i < s.lanes)
          one.scale(factor, s, min(i, end), 0), one.to(dst + min(i, end), 0, s.dst_ahead);
      });
    }
  }
}

}  // namespace

void plan_slid_row(const Block& row, const Grid& grid, int64_t sources, const double* weights,
                   Program& program) {
  const int64_t width = width_of(row), extent = (grid.window - 1) * grid.dilation;
  const SlidingRow common(row, grid, sources, weights, program);
  if (!can_double(grid.window, grid.dilation, width))
    return plan_prefix(common, row, grid, program);
  List<Growth> growths(program);
  for (int bit = 63 - __builtin_clzll(grid.window); bit-- > 0;) {
    growths.add({(grid.window >> (bit + 1)) * grid.dilation, true});
    if (grid.window >> bit & 1) growths.add({grid.dilation, false});
  }
  assert(growths.size() <= kMostGrowths);
  const Slide arguments{common, growths.keep(), ceil_div(extent, width) * width};
  const Run run = with_types(row, [](auto a, auto b) -> Run {
    if constexpr (sizeof(Reg<Sum<decltype(a)>>) >= kLeastSlidBytes)
      return slide<decltype(a), decltype(b)>;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

void plan_sliding_block(const Block& block, Program& program) {
  const Windows& w = block.along;
  const int64_t lanes = block.lanes, origin = origin_of(w.grid);
  assert(w.grid.stride == 1 && w.src_pitch == lanes && w.dst_pitch == lanes);
  const Grid grid{false, w.grid.window, 1, w.grid.dilation * lanes, origin * lanes};
  plan_slid_row(as_one_row(block, program), grid, w.sources * lanes,
                weights_by_element(block, program), program);
}

namespace {

bool suits(const Profile& p) {
  const Grid& grid = p.along.grid;
  return is_sliding_row(p) && can_double(grid.window, grid.dilation * p.lanes, p.width);
}

}  // namespace

extern const Kernel kSlide{"slide", suits, plan_sliding_block};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
