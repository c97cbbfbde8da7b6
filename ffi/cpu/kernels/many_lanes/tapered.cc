// Tapered windows along one axis. Vectors run along the lanes. A group of neighbouring results is
// summed side by side, so that each source is loaded and converted once for all of them.

#include "cpu/kernels/many_lanes/tapered.h"

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kGroup = 4;
constexpr int64_t kMostVectors = 8;
// The sums of a whole group must stay in registers, beside one strip of sources.
constexpr int kMostGroupVectors = JAXPOOL_VECTOR_BYTES > 32 ? 4 : 3;

// One source of a group. A result that does not read it must not add it even with a weight of 0,
// since it may be NaN.
struct Source {
  int64_t offset;   // from the group's origin
  int64_t readers;  // a bit for each result
};

struct Group {
  int64_t src, dst, results;
  Kept<Source> sources;
  const void* weights;  // for each source, one for each result
  const void* factors;  // one for each result
};

struct Tapered : Frame {
  Kept<Group> groups;
  int64_t dst_pitch, chain;
  int64_t fresh;  // so many of a group's last sources are new, and worth prefetching
};

// Adds the sources [begin, end) of a group to the sums of its R results.
template <class St, int R>
JAXPOOL_INLINE void add_sources(St (&sums)[R], const typename St::Src* src, const Group& group,
                                int64_t begin, int64_t end, int64_t last, const Tapered& t) {
  const auto* weights = static_cast<const typename St::S*>(group.weights) + begin * R;
  const int64_t stale = group.sources.size - t.fresh;
  for (int64_t j = begin; j < end; ++j, weights += R) {
    const Source source = group.sources.data[j];
    const St cells = St::from(src + source.offset, last);
    if (j >= stale) prefetch<St::n * sizeof(*src)>(src + source.offset, t.src_ahead);
    if (R == 1 || source.readers == (1 << R) - 1) {
      each<R>([&](auto r) JAXPOOL_LAMBDA { sums[r].add(cells, weights[r]); });
    } else {
      each<R>([&](auto r) JAXPOOL_LAMBDA {
        if (source.readers >> r & 1) sums[r].add(cells, weights[r]);
      });
    }
  }
}

// If kIsLong, there are too many taps for one chain of additions, so the chains are added up in
// float64.
template <class St, int R, bool kIsLong = false>
void pool_tapered(const void* arguments, Buffers buffers) {
  using S = typename St::S;
  const Tapered t = *static_cast<const Tapered*>(arguments);
  const int64_t last = St::last_of(t.lanes);
  for (int64_t plane = 0; plane < t.planes.count; ++plane) {
    const S of_plane = t.of_plane<S>(plane);
    for (const Group group : t.groups) {
      const auto* const src = t.src_of<typename St::Src>(buffers, plane) + group.src;
      auto* const dst = t.dst_of<typename St::Dst>(buffers, plane) + group.dst;
      const int64_t count = group.sources.size;
      St::cover(t.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
        St sums[R] = {};
        if constexpr (kIsLong) {
          Total<St> total{};
          for (int64_t j = 0; j < count; j += t.chain) {
            sums[0] = {};
            add_sources(sums, src + lane, group, j, min(j + t.chain, count), last, t);
            total.rounded.assign(sums[0]), total.add(j == 0);
          }
          sums[0].assign(total.rounded);
        } else {
          add_sources(sums, src + lane, group, 0, count, last, t);
        }
        each<R>([&](auto r) JAXPOOL_LAMBDA {
          if (r >= group.results) return;
          sums[r].scale(of_plane * static_cast<const S*>(group.factors)[r], t, lane, last);
          sums[r].to(dst + r * t.dst_pitch + lane, last, t.dst_ahead);
        });
      });
    }
  }
}

// Merges the taps of each `size` results into one list. Equal lists are kept only once.
List<Group> groups_of(const Block& block, int64_t size, Program& program) {
  const Windows& w = block.along;
  List<Group> groups(program);
  List<Source> sources(program);
  List<double> weights(program);
  for (int64_t first = 0; first < w.results; first += size) {
    const int64_t results = min(size, w.results - first);
    TapReader readers[kGroup];
    double factors[kGroup] = {};
    for (int64_t r = 0; r < results; ++r) {
      readers[r] = TapReader(w, first + r);
      factors[r] = block.scaling.all * w.spans[first + r].factor;
    }
    sources.resize_down(0), weights.resize_down(0);
    int64_t origin = 0;
    for (;;) {
      int64_t next = INT64_MAX, bits = 0, place = 0;
      for (const TapReader& reader : readers) next = min(next, reader.source());
      if (next == INT64_MAX) break;
      for (int64_t r = 0; r < size; ++r) {
        Tap tap{};
        if (readers[r].source() == next)
          tap = readers[r].take(), place = tap.offset * w.src_pitch, bits |= 1 << r;
        weights.add(tap.weight);
      }
      if (!sources.size()) origin = place;
      sources.add({place - origin, bits});
    }
    groups.add({origin, first * w.dst_pitch, results, sources.keep(),
                keep_numbers(weights.begin(), weights.size(), block, program),
                keep_numbers(factors, size, block, program)});
  }
  return groups;
}

void plan_tapered(const Block& block, Program& program) {
  const Windows& w = block.along;
  assert(block.outer_axes == 0);
  const bool is_long = most_phase_taps(w) > block.chain;
  const int64_t size = is_long || w.results == 1 ? 1 : kGroup;
  Tapered t{{block, program},
            groups_of(block, size, program).keep(),
            w.dst_pitch,
            block.chain,
            block.src.buffer == kOperand ? ceil_div(size * w.shift, w.period) : 0};
  t.src_ahead = lead_over(t.src_ahead, t.fresh, w.src_pitch * size_of(block.src_type));
  t.dst_ahead = lead_over(t.dst_ahead, size, w.dst_pitch * size_of(block.dst_type));
  if (is_long) program.note("long tapered");
  const int64_t most = is_long ? 4 : size > 1 ? kMostGroupVectors : kMostVectors;
  const Run run = with_strip(block, most, [&](auto strip) -> Run {
    using St = decltype(strip);
    if constexpr (sizeof(typename St::Dst) > 1) {
      if constexpr (St::U <= 4) {
        if (is_long) return pool_tapered<St, 1, true>;
      }
      if constexpr (St::U <= kMostGroupVectors) {
        if (size > 1) return pool_tapered<St, kGroup>;
      }
      return pool_tapered<St, 1>;
    }
    return nullptr;
  });
  program.add(run, &t, sizeof t);
}

}  // namespace

extern const Kernel kTapered{"tapered", [](const Profile& p) { return p.along.phases != nullptr; },
                             plan_tapered};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
