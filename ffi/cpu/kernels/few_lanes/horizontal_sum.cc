// Long contiguous windows that hardly overlap, with too few lanes to fill a vector. Vectors run
// along each window, and then the lanes of their sum are added up until one cell is left.

#include "cpu/kernels/few_lanes/permute.h"
#include "cpu/kernels/rewrites/cascade.h"
#include "cpu/kernels/support/interior.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kChains = 4;  // this many independent sums hide the latency of an addition
constexpr int64_t kLongestSum = 2 * kLongestChain;  // in vectors
constexpr int64_t kLeastChainVectors = 4;  // a shorter chain does not repay its sum across lanes

// All of these count elements. Whole vectors are loaded up to `tail`, and `picks` takes the rest of
// the window from the vector there.
struct Window {
  int64_t first, count, tail;
  const void* picks;
  double factor;
};

struct HorizontalSum : Frame {
  Kept<Window> spans;
  Kept<Picks> halvings;  // each moves the upper half of the remaining cells onto the lower half
  int64_t dst_pitch;
  const void* weights;  // one for each element of a row, or null
};

template <class Src, class Dst>
struct Summer {
  using S = Sum<Src>;
  using V = Reg<S>;
  static constexpr int W = kWidth<S>, Q = kQuad<S>;

  // Adds up the vectors of R stretches that lie `apart`. Each is at least one vector long.
  template <int R, class Weigh>
  JAXPOOL_INLINE static void sum(const Src* src, const Src* tail, Picks rest, int64_t apart,
                                 int64_t pitch, int64_t ahead, V (&sums)[R], Weigh weigh) {
    const auto add = [&](const Src* at, auto with) JAXPOOL_LAMBDA {
      unroll<R>([&](auto r) JAXPOOL_LAMBDA {
        sums[r] += with(weigh(load<W>(at + r * apart), at, r * apart));
        prefetch(at + r * apart, ahead);
      });
    };
    for (; src < tail; src += pitch) add(src, [](V v) JAXPOOL_LAMBDA { return v; });
    add(tail, [&](V v) JAXPOOL_LAMBDA { return (V)pick((Picks)v, rest); });
  }

  // Sums one window of any length and any number of lanes. Its loads lie whole cells apart.
  JAXPOOL_INLINE static void total(const HorizontalSum& h, const Src* row, const Window& span,
                                   int64_t pitch, double* totals) {
    const Src* src = row + span.first;
    int64_t count = span.count;
    const S* const weights = static_cast<const S*>(h.weights);
    const auto weigh = [&](V v, const Src* at, int64_t further) JAXPOOL_LAMBDA {
      return weights ? v * load<W>(weights + (at - row) + further) : v;
    };
    const auto add_across_lanes = [&](V sums) JAXPOOL_LAMBDA {
      for (const Picks& picks : h.halvings) sums += (V)pick((Picks)sums, picks);
      for (int64_t c = 0; c < h.lanes; ++c) totals[c] += sums[c];
    };
    const auto sum_from = [&](int64_t length, int64_t ahead, auto& sums) JAXPOOL_LAMBDA {
      const Picks rest = lanes_from<S>((pitch - (length - W) % pitch) % pitch);
      sum(src, src + length - W, rest | (rest >= kWords), length, pitch, ahead, sums, weigh);
    };
    while (count >= kLeastChainVectors * kChains * pitch) {
      const int64_t each = min(count / (kChains * pitch) - 1, kLongestSum) * pitch;
      V sums[kChains] = {};
      sum_from(each, h.src_ahead ? kChains * each * sizeof(Src) : 0, sums);
      add_across_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
      src += kChains * each, count -= kChains * each;
    }
    V sums[1] = {};
    if (count >= W) return sum_from(count, h.src_ahead, sums), add_across_lanes(sums[0]);
    for (int64_t i = 0; i < count; ++i)
      totals[i % h.lanes] += load<1>(src + i)[0] * (weights ? weights[src + i - row] : 1);
  }

  static void one_by_one(const void* arguments, Buffers buffers) {
    const HorizontalSum h = *static_cast<const HorizontalSum*>(arguments);
    const int64_t pitch = W / h.lanes * h.lanes;
    for (int64_t plane = 0; plane < h.planes.count; ++plane) {
      const Src* src = h.src_of<Src>(buffers, plane);
      Dst* dst = h.dst_of<Dst>(buffers, plane);
      for (const Window& span : h.spans) {
        double totals[W] = {};
        total(h, src, span, pitch, totals);
        for (int64_t c = 0; c < h.lanes; ++c) {
          Strip<Src, Dst, 1, 1> one{{{S(totals[c])}}};
          one.scale(h.of_plane<S>(plane) * S(span.factor), h, c, 0);
          one.to(dst + c, 0);
        }
        dst += h.dst_pitch;
      }
    }
  }

  // With one lane, this sums the same window of Q planes, and their results share a quad.
  static void by_quads(const void* arguments, Buffers buffers) {
    const HorizontalSum h = *static_cast<const HorizontalSum*>(arguments);
    const int64_t next_planes = Q * h.planes.src_pitch * sizeof(Src);
    const int64_t ahead = next_planes < kFurthestAhead / kBytesAhead * h.src_ahead
                              ? max(next_planes, h.src_ahead)
                              : h.src_ahead;
    for (int64_t next = 0; next < h.planes.count; next += Q) {
      const int64_t plane = min(next, h.planes.count - Q);
      const Src* src = h.src_of<Src>(buffers, plane);
      Dst* dst = h.dst_of<Dst>(buffers, plane);
      using Quad = Reg<S, Q>;
      const Quad factors =
          h.of_planes ? load<Q>(static_cast<const S*>(h.of_planes) + plane) : Quad{} + 1;
      for (const Window& span : h.spans) {
        V sums[Q] = {};
        sum(src + span.first, src + span.tail, load_bytes<Picks>(span.picks), h.planes.src_pitch, W,
            ahead, sums, [&](V v, const Src* at, int64_t) JAXPOOL_LAMBDA {
              return h.weights ? v * load<W>(static_cast<const S*>(h.weights) + (at - src)) : v;
            });
        V all = sum_cells<Q>(sums);
        unroll<(W >= 2 * Q) + (W >= 4 * Q)>(
            [&](auto) JAXPOOL_LAMBDA { all = sum_pairs(all, all, all, all); });
        Quad means = load_bytes<Quad>(&all);
        const Quad factor = factors * S(span.factor);
        h.finish<Src, Dst, 1>(&means, [&](int) JAXPOOL_LAMBDA { return factor; });
        if (h.planes.dst_pitch == 1) {
          store<Q>(dst, means);
        } else {
          unroll<Q>([&](auto q) JAXPOOL_LAMBDA {
            store<1>(dst + q * h.planes.dst_pitch, Quad{means[q.value]});
          });
        }
        dst += h.dst_pitch;
      }
    }
  }
};

void plan_planes(const Block& block, Program& program) {
  const Windows& w = block.along;
  const int64_t width = width_of(block), lanes = block.lanes, words = lanes * kWords / width;
  bool by_quads = lanes == 1 && block.planes.count >= kChains && !block.scaling.lanes &&
                  (!w.weights || w.sources >= width) && readable_from_last(block, 1) >= width;
  List<Window> spans(program, w.results);
  for (const Span* span = w.spans; span < w.spans + w.results; ++span) {
    const int64_t first = span->first * lanes, count = span->count * lanes;
    const int64_t tail = max(first + count - width, 0),
                  done = ceil_div(max(tail - first, 0), width) * width;
    Picks picks{};
    for (int i = 0; i < kWords; ++i) {
      const int64_t at = tail + i / words;
      picks[i] = at >= first + done && at < first + count ? i : -1;
    }
    spans.add(
        {first, count, tail, program.keep(&picks, sizeof picks), block.scaling.all * span->factor});
    by_quads &= count <= kLongestSum * width;
  }
  List<Picks> halvings(program);
  for (int64_t cells = width / lanes, half; cells > 1; cells = half) {
    half = ceil_div(cells, 2);
    Picks picks{};
    for (int i = 0; i < kWords; ++i) picks[i] = i < (cells - half) * words ? i + half * words : -1;
    halvings.add(picks);
  }
  const HorizontalSum arguments{
      {block, program},
      spans.keep(),
      halvings.keep(),
      w.dst_pitch,
      keep_numbers(weights_by_element(block, program), w.sources * lanes, block, program)};
  const Run run = with_types(block, [&](auto src, auto dst) {
    using F = Summer<decltype(src), decltype(dst)>;
    return by_quads ? F::by_quads : F::one_by_one;
  });
  program.add(run, &arguments, sizeof arguments);
}

// In a long row, the periods between the borders serve as planes.
void plan_horizontal_sum(const Block& block, Program& program) {
  const Windows& w = block.along;
  assert(block.outer_axes == 0 && !w.map && w.step * w.src_pitch == block.lanes);
  assert(block.lanes < width_of(block));
  const Interior interior(w);
  const int64_t periods = (interior.end - interior.begin) / w.period;
  block.lanes == 1 && periods >= min(block.planes.count, 2 * kChains) * kChains
      ? interior.plan_periods(block, plan_planes, program)
      : plan_planes(block, program);
}

// What a window costs beyond its loads, if it shares a quad or else is finished by itself.
constexpr double kQuadCost = 3, kLoneCost = 16, kLoneLaneCost = 4;
constexpr int64_t kLeastQuadPeriods = 8;  // these keep a quad busy where there are too few planes

// It reads each window by itself, so windows that overlap a lot are left to the scan.
bool suits(const Profile& p) {
  const Windows& w = p.along;
  if (p.lanes >= p.width || (w.weights && w.results > 1) || w.map ||
      w.step * w.src_pitch != p.lanes || p.overlap >= kMostOverlap * p.width)
    return false;
  const bool by_quads =
      p.lanes == 1 && (p.planes.count >= kChains || w.results >= kLeastQuadPeriods * w.period);
  const double cost = (by_quads ? kQuadCost : kLoneCost + kLoneLaneCost * p.lanes) +
                      p.mean_taps * p.lanes / p.width;
  return cost < permute_cost(p) && cost <= cascade_cost(p);
}

}  // namespace

extern const Kernel kHorizontalSum{"horizontal sum", suits, plan_horizontal_sum};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
