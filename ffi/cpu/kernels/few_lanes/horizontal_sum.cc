// Long contiguous windows that hardly overlap, with too few lanes to fill a vector. Vectors run
// along each window, and their sum is folded until one cell is left.

#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kChains = 4;                          // that hide the latency of an addition
constexpr int64_t kLongestSum = 2 * kLongestChain;  // in vectors
constexpr int64_t kLeastChainVectors = 4;           // that repay a chain's fold

// In elements. Whole vectors are loaded up to `tail`, and `picks` takes the rest from there.
struct Window {
  int64_t first, count, tail;
  const void* picks;
  double factor;
};

struct Fold : Frame {
  Kept<Window> spans;
  Kept<Picks> folds;
  int64_t dst_pitch;
  const void* weights;  // of each element of a row, or null
};

template <class Src, class Dst>
struct Folder {
  using S = Sum<Src>;
  using V = Reg<S>;
  static constexpr int W = kWidth<S>, Q = kQuad<S>;

  // Adds up the vectors of R stretches of `count` elements, which are at least one vector.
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

  // One window of any length and any lanes. Loads are whole cells apart.
  JAXPOOL_INLINE static void total(const Fold& f, const Src* row, const Window& span, int64_t pitch,
                                   double* totals) {
    const Src* src = row + span.first;
    int64_t count = span.count;
    const S* const weights = static_cast<const S*>(f.weights);
    const auto weigh = [&](V v, const Src* at, int64_t further) JAXPOOL_LAMBDA {
      return weights ? v * load<W>(weights + (at - row) + further) : v;
    };
    const auto fold = [&](V sums) JAXPOOL_LAMBDA {
      for (const Picks& picks : f.folds) sums += (V)pick((Picks)sums, picks);
      for (int64_t c = 0; c < f.lanes; ++c) totals[c] += sums[c];
    };
    const auto sum_from = [&](int64_t length, int64_t ahead, auto& sums) JAXPOOL_LAMBDA {
      const Picks rest = lanes_from<S>((pitch - (length - W) % pitch) % pitch);
      sum(src, src + length - W, rest | (rest >= kWords), length, pitch, ahead, sums, weigh);
    };
    while (count >= kLeastChainVectors * kChains * pitch) {
      const int64_t each = min(count / (kChains * pitch) - 1, kLongestSum) * pitch;
      V sums[kChains] = {};
      sum_from(each, f.src_ahead ? kChains * each * sizeof(Src) : 0, sums);
      fold(sums[0] + sums[1] + (sums[2] + sums[3]));
      src += kChains * each, count -= kChains * each;
    }
    V sums[1] = {};
    if (count >= W) return sum_from(count, f.src_ahead, sums), fold(sums[0]);
    for (int64_t i = 0; i < count; ++i)
      totals[i % f.lanes] += load<1>(src + i)[0] * (weights ? weights[src + i - row] : 1);
  }

  static void one_by_one(const void* arguments, Buffers buffers) {
    const Fold f = *static_cast<const Fold*>(arguments);
    const int64_t pitch = W / f.lanes * f.lanes;
    for (int64_t plane = 0; plane < f.planes.count; ++plane) {
      const Src* src = f.src_of<Src>(buffers, plane);
      Dst* dst = f.dst_of<Dst>(buffers, plane);
      for (const Window& span : f.spans) {
        double totals[W] = {};
        total(f, src, span, pitch, totals);
        for (int64_t c = 0; c < f.lanes; ++c) {
          Strip<Src, Dst, 1, 1> one{{{S(totals[c])}}};
          one.scale(f.of_plane<S>(plane) * S(span.factor), f, c, 0);
          one.to(dst + c, 0);
        }
        dst += f.dst_pitch;
      }
    }
  }

  // With one lane, the same window of Q planes folds into a quad.
  static void by_quads(const void* arguments, Buffers buffers) {
    const Fold f = *static_cast<const Fold*>(arguments);
    const int64_t next_planes = Q * f.planes.src_pitch * sizeof(Src);
    const int64_t ahead = next_planes < kFurthestAhead / kBytesAhead * f.src_ahead
                              ? max(next_planes, f.src_ahead)
                              : f.src_ahead;
    for (int64_t next = 0; next < f.planes.count; next += Q) {
      const int64_t plane = min(next, f.planes.count - Q);
      const Src* src = f.src_of<Src>(buffers, plane);
      Dst* dst = f.dst_of<Dst>(buffers, plane);
      using Quad = Reg<S, Q>;
      const Quad factors =
          f.of_planes ? load<Q>(static_cast<const S*>(f.of_planes) + plane) : Quad{} + 1;
      for (const Window& span : f.spans) {
        V sums[Q] = {};
        sum(src + span.first, src + span.tail, load_bytes<Picks>(span.picks), f.planes.src_pitch, W,
            ahead, sums, [&](V v, const Src* at, int64_t) JAXPOOL_LAMBDA {
              return f.weights ? v * load<W>(static_cast<const S*>(f.weights) + (at - src)) : v;
            });
        V all = sum_cells<Q>(sums);
        unroll<(W >= 2 * Q) + (W >= 4 * Q)>(
            [&](auto) JAXPOOL_LAMBDA { all = sum_pairs(all, all, all, all); });
        Quad means = load_bytes<Quad>(&all);
        const Quad factor = factors * S(span.factor);
        f.finish<Src, Dst, 1>(&means, [&](int) JAXPOOL_LAMBDA { return factor; });
        if (f.planes.dst_pitch == 1) {
          store<Q>(dst, means);
        } else {
          unroll<Q>([&](auto q) JAXPOOL_LAMBDA {
            store<1>(dst + q * f.planes.dst_pitch, Quad{means[q.value]});
          });
        }
        dst += f.dst_pitch;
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
  List<Picks> folds(program);
  for (int64_t cells = width / lanes, half; cells > 1; cells = half) {
    half = ceil_div(cells, 2);
    Picks picks{};
    for (int i = 0; i < kWords; ++i) picks[i] = i < (cells - half) * words ? i + half * words : -1;
    folds.add(picks);
  }
  const Fold arguments{
      {block, program},
      spans.keep(),
      folds.keep(),
      w.dst_pitch,
      keep_numbers(weights_by_element(block, program), w.sources * lanes, block, program)};
  const Run run = with_types(block, [&](auto src, auto dst) {
    using F = Folder<decltype(src), decltype(dst)>;
    return by_quads ? F::by_quads : F::one_by_one;
  });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace

// In a long row, the periods between the borders serve as planes.
void plan_fold(const Block& block, Program& program) {
  const Windows& w = block.along;
  assert(block.outer_axes == 0 && !w.map && w.step * w.src_pitch == block.lanes);
  assert(block.lanes < width_of(block));
  const Interior interior(w);
  const int64_t periods = (interior.end - interior.begin) / w.period;
  block.lanes == 1 && periods >= min(block.planes.count, 2 * kChains) * kChains
      ? interior.plan_periods(block, plan_planes, program)
      : plan_planes(block, program);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
