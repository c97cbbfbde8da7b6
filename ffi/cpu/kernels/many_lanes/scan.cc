// Long windows, at a constant cost per source however they overlap. Vectors run along the lanes.
//
// Windows that all hold one pivot are each a sum down from it plus a sum up from it, so nothing is
// subtracted and a NaN stays in its windows.

#include "cpu/kernels/support/byte_strip.h"
#include "cpu/kernels/support/descriptor.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kMostVectors = 8;
constexpr int64_t kLeastShared = 3;  // fewer windows on a pivot are summed one by one
constexpr int64_t kMostGroupBytes = 256 << 10, kSourcesAhead = 8;
constexpr double kOne = 1;

// Neighbouring windows of one residue class, which share a pivot.
struct Group {
  int64_t pivot, dst, results;
};
// How many sources a window has on either side of its pivot.
struct Result {
  int64_t below, above;
  double factor;
};

struct Scan : Frame {
  Kept<Group> groups;
  Kept<Result> results;
  const void* weights;  // one for each source, or else a single 1
  const int64_t* map;
  int64_t src_pitch, step, weight_pitch, dst_pitch, chain;
  decltype(Block::source_factors) factors;  // these stand in for `weights`, if there are any
  int64_t down_ahead;
  int64_t strip_bytes;  // no strip is larger
  Place lower;          // holds the sum below the pivot for each window of a group
  double weight_scale = 1;
};

// Walks along the sources, and keeps their sum. kPlain says that the sum is short, and has no
// weights and no map.
template <class St, bool kPlain>
struct Walk {
  const typename St::Src* src;
  int64_t at, step, ahead, limit, done = 0;
  St recent{};

  JAXPOOL_INLINE St take(int64_t count, const Scan& s, Total<St>& total) {
    for (;; limit += s.chain) {
      for (; done < (kPlain ? count : min(count, limit)); ++done, at += step) {
        const auto weight =
            kPlain ? 1 : static_cast<const typename St::S*>(s.weights)[at * s.weight_pitch];
        if (weight == 0) continue;
        const auto* from = src + (!kPlain && s.map ? s.map[at] : at) * s.src_pitch;
        recent.add(St::from(from, St::last_of(s.lanes)),
                   kPlain ? 1 : weight * typename St::S(s.weight_scale));
        if (ahead) prefetch<St::n * sizeof(*src)>(from, ahead);
      }
      if (kPlain || done == count) break;
      total.rounded.assign(recent), recent = {};
      total.add(limit == s.chain);
    }
    St sums = recent;
    if (!kPlain && limit > s.chain) sums.add(total.rounded);
    return sums;
  }
};

template <class St, bool kPlain>
void scan(const void* arguments, Buffers buffers) {
  using S = typename St::S;
  Scan s = *static_cast<const Scan*>(arguments);
  const int64_t last = St::last_of(s.lanes);
  assert(int64_t{sizeof(St)} <= s.strip_bytes);
  St* const lower = at<St>(buffers, s.lower);
  Total<St> total;
  if (s.factors.buffer >= 0) s.weight_scale = *at<S>(buffers, {kFactorScale, 0});
  for (int64_t plane = 0; plane < s.planes.count; ++plane) {
    if (s.factors.buffer >= 0)
      s.weights = at<S>(buffers, {s.factors.buffer, 0}) + plane * s.factors.plane_pitch;
    const Result* results = s.results.data;
    for (const Group group : s.groups) {
      St::cover(s.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
        const auto* src = s.src_of<typename St::Src>(buffers, plane) + lane;
        auto* dst = s.dst_of<typename St::Dst>(buffers, plane) + group.dst + lane;
        Walk<St, kPlain> down{src, group.pivot - s.step, -s.step, s.down_ahead, s.chain};
        for (int64_t i = group.results; i-- > 0;)
          lower[i].assign(down.take(results[i].below, s, total));
        Walk<St, kPlain> up{src, group.pivot, s.step, s.src_ahead, s.chain};
        for (int64_t i = 0; i < group.results; ++i) {
          St sums = up.take(results[i].above, s, total);
          sums.add(lower[i]);
          sums.scale(s.of_plane<S>(plane) * S(results[i].factor), s, lane, last);
          sums.to(dst + i * s.dst_pitch, last, s.dst_ahead);
        }
      });
      results += group.results;
    }
  }
}

void plan_scan(const Block& block, Program& program) {
  assert(block.outer_axes == 0);
  const Windows& w = block.along;
  List<Group> groups(program);
  List<Result> results(program);
  int64_t most = 0, longest = 0;
  for (int64_t c = 0; c < min(w.classes, w.results); ++c) {
    for (int64_t i = c, count; i < w.results; i += count * w.classes) {
      const auto span = [&](int64_t e) { return w.spans[i + e * w.classes]; };
      const int64_t end = span(0).first + span(0).count * w.step;
      for (count = 1; i + count * w.classes < w.results; ++count) {
        if (!span(count).count || span(count).first >= end) break;
      }
      if (count < kLeastShared) count = 1;
      const int64_t pivot = count > 1 ? end : span(0).first;
      for (int64_t e = 0; e < count; ++e) {
        const int64_t below = (pivot - span(e).first) / w.step;
        results.add({below, span(e).count - below, block.scaling.all * span(e).factor});
        longest = max(longest, span(e).count);
      }
      groups.add({pivot, i * w.dst_pitch, count});
      most = max(most, count);
    }
  }
  const int64_t strip_bytes =
      min(2 * ceil_div(block.lanes, width_of(block)), kMostVectors) * JAXPOOL_VECTOR_BYTES;
  Scan s{{block, program},
         groups.keep(),
         results.keep(),
         keep_numbers(w.weights ? w.weights : &kOne, w.weights ? w.sources : 1, block, program),
         static_cast<const int64_t*>(program.keep(w.map, w.map ? w.sources * sizeof *w.map : 0)),
         w.src_pitch,
         w.step,
         w.weights || block.source_factors.buffer >= 0,
         w.classes * w.dst_pitch,
         block.chain,
         block.source_factors,
         0,
         strip_bytes,
         program.reserve(block.spare, most * strip_bytes)};
  // It prefetches the same strip of the next group, or of a later source if the cache would not
  // hold a whole group. If the windows share nothing, it prefetches a later strip of the same
  // source.
  if (most > 1 && most * block.lanes * size_of(block.src_type) > kMostGroupBytes) {
    s.src_ahead = kSourcesAhead * w.step * w.src_pitch * size_of(block.src_type);
    s.dst_ahead = kSourcesAhead * s.dst_pitch * size_of(block.dst_type);
    s.down_ahead = -s.src_ahead;
  } else if (most > 1) {
    if (s.src_ahead)
      s.src_ahead = most * w.classes * w.shift / w.period * w.src_pitch * size_of(block.src_type);
    if (s.dst_ahead) s.dst_ahead = most * s.dst_pitch * size_of(block.dst_type);
  } else if (s.src_ahead && block.lanes > kMostVectors * width_of(block)) {
    s.src_ahead = kMostVectors * JAXPOOL_VECTOR_BYTES;
  }
  const bool is_plain = longest <= block.chain && !s.weight_pitch && !w.map;
  const auto in_integers = [](auto strip) { return scan<decltype(strip), true>; };
  Run run = is_plain ? with_byte_strip(block, longest, program, in_integers) : nullptr;
  if (!run)
    run = with_strip(block, kMostVectors, [&](auto strip) {
      return is_plain ? scan<decltype(strip), !kIsFallback> : scan<decltype(strip), false>;
    });
  program.add(run, &s, sizeof s);
}

// In a mean over tokens, one window holds all the cells, and a vector or more of lanes shares each
// weight. Applying the weights while reading then spares a copy.
bool takes_weighted_means(const StepShape& step) {
  return !step.backward && step.rank == 1 && step.axes[0].is_global && step.lanes_share_factors &&
         step.lanes >= step.width;
}

}  // namespace

extern const Kernel kScan{"scan", [](const Profile&) { return true; }, plan_scan};
extern const Kernel kWeightedScan{"weighted scan",
                                  [](const Profile& p) { return p.source_factors.buffer >= 0; },
                                  plan_scan, nullptr, takes_weighted_means};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
