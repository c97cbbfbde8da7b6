// Windows at stride 1 that span up to two vectors, with few lanes. Vectors run along the row, and
// the sums grow in registers: each round doubles their taps, and may then add one more.

#include "cpu/kernels/few_lanes/slide.h"

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kVectors = 6;      // this many at a time hide the latency of the rounds
constexpr int kMostGrowths = 8;  // 31 taps need this many

// One round. It adds the sums that lie `shift` elements back to the sums here, which doubles their
// taps, or else to the cells here, which adds one tap.
struct Growth {
  int64_t shift, doubles;
};

// All of this counts elements, and the frame's lanes are a whole row of results.
struct SlidingRow : Frame {
  int64_t sources, newest;  // `newest` is the last tap of result 0
  const void* weights;
  double factor;

  SlidingRow(const Block& row, const Grid& grid, int64_t sources, const double* weights,
             Program& program)
      : Frame(row, program),
        sources(sources),
        newest(grid.origin + (grid.window - 1) * grid.dilation),
        weights(keep_numbers(weights, sources, row, program)),
        factor(row.scaling.all) {
    assert(min(sources, lanes) >= width_of(row));
  }

  // These load the weighted sources from i on. The second also reads the zeros around the row.
  template <class Src, class S = Sum<Src>, int W = kWidth<S>>
  JAXPOOL_INLINE Reg<S> inside(const Src* src, int64_t i) const {
    return weights ? load<W>(src + i) * load<W>(static_cast<const S*>(weights) + i)
                   : load<W>(src + i);
  }
  template <class Src, class S = Sum<Src>, int W = kWidth<S>>
  JAXPOOL_INLINE Reg<S> anywhere(const Src* src, int64_t i) const {
    const int64_t end = sources - W;
    return i < 0     ? pick(Reg<S>{}, inside(src, 0), lanes_from<S>(max(W + i, 0)))
           : i > end ? pick(inside(src, end), Reg<S>{}, lanes_from<S>(min(i - end, W)))
                     : inside(src, i);
  }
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
  assert(can_slide(grid.window, grid.dilation, width));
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

namespace {

void plan_slide(const Block& block, Program& program) {
  const Windows& w = block.along;
  const int64_t lanes = block.lanes, origin = origin_of(w.grid);
  assert(w.grid.stride == 1 && w.src_pitch == lanes && w.dst_pitch == lanes);
  const Grid grid{false, w.grid.window, 1, w.grid.dilation * lanes, origin * lanes};
  plan_slid_row(as_one_row(block, program), grid, w.sources * lanes,
                weights_by_element(block, program), program);
}

constexpr int64_t kLeastTaps = 5;  // fewer are loaded one by one, which needs no shifts

bool suits(const Profile& p) {
  const Windows& w = p.along;
  return w.grid.stride == 1 && w.grid.window >= kLeastTaps && !w.map && p.is_flat &&
         w.src_pitch == p.lanes && can_slide(w.grid.window, w.grid.dilation * p.lanes, p.width) &&
         min(w.sources, w.results) * p.lanes >= kLeastSlidVectors * p.width;
}

}  // namespace

extern const Kernel kSlide{"slide", suits, plan_slide};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
