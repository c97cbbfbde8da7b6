// Long windows, at a constant cost per source however much they overlap.
//
// Windows that all hold one pivot are each a sum down from it plus a sum up from it, so nothing is
// subtracted and a NaN stays in its windows. The running sums pass through lines in the cache, so
// that the sources are read as a few long streams.

#include "cpu/kernels/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int64_t kStreams = 8;         // sources that a strip adds between visits to the line
constexpr int64_t kStreamBytes = 1024;  // sources closer than this are a single stream
constexpr int64_t kLongestChain = 64;   // then the running sums move into float64
constexpr int64_t kMostLanes = 2048;    // of a line
constexpr int64_t kLeastShared = 3;     // fewer windows on a pivot are summed one by one

template <class Src, class Dst>
struct Scan {
  using S = Sum<Src>;

  const Block& block;
  const Table& table;
  const Factors<S> factors;
  const int64_t line;  // elements; overlapping strips each get a slot of their own
  S *recent, *older;   // the running sum is theirs; `older` is `settled`, rounded
  double* settled;
  Scratch scratch;
  // The current piece of the block.
  const Src* src = nullptr;
  Dst* dst = nullptr;
  int64_t first_lane = 0, lanes = 0;
  S factor = 0;

  Scan(const Block& block, const Table& table, Scratch from)
      : block(block),
        table(table),
        factors(block.scaling),
        line(block.lanes < kQuad<S>
                 ? block.lanes * kQuad<S>
                 : (min(block.lanes, kMostLanes) / (2 * kWidth<S>)+2) * 2 * kWidth<S>),
        recent(static_cast<S*>(from.take(line * sizeof(S)))),
        older(static_cast<S*>(from.take(line * sizeof(S)))),
        settled(static_cast<double*>(from.take(line * sizeof(double)))),
        scratch(from) {}

  void settle(int64_t used, bool is_first) const {
    using Wide = Vec<double, kQuad<S>>;
    for (int64_t i = 0; i < used; i += kQuad<S>) {
      Wide total = __builtin_convertvector(load<kQuad<S>>(recent + i), Wide), before{};
      if (!is_first) __builtin_memcpy(&before, settled + i, sizeof before);
      total += before;
      __builtin_memcpy(settled + i, &total, sizeof total);
      store<kQuad<S>>(older + i, __builtin_convertvector(total, Vec<S, kQuad<S>>));
    }
  }

  // Adds up sources from `source` on, `step` apart. Calls emit(e, sums, slot, lane) for e < count,
  // as soon as it has added needed(e) of them, which never decreases.
  template <class Needed, class Emit>
  JAXPOOL_INLINE void sweep(int64_t source, int64_t step, int64_t count, Needed needed,
                            Emit emit) const {
    const int64_t total = needed(count - 1), pitch = step * block.src_pitch;
    const double* weights = table.weights;
    const int64_t most_quiet =
        max(pitch, -pitch) * sizeof(Src) < kStreamBytes ? kLongestChain : kStreams;
    const Src* const sources = src;
    for (int64_t done = 0, emitted = 0, streams; emitted < count; done += streams) {
      const int64_t quiet = needed(emitted) - done, first = source + done * step, begin = emitted;
      const bool emits = quiet <= kStreams;
      streams = min(emits ? min(kStreams, total - done) : min(quiet - 1, most_quiet),
                    kLongestChain - done % kLongestChain);
      int64_t due[kStreams + 1];
      for (int64_t r = 0; emits && r <= streams; due[r++] = emitted) {
        while (emitted < count && needed(emitted) <= done + r) ++emitted;
      }
      int64_t slot = 0;
      Pacer pacer(block.prefetching.next_tile);
      along_lanes<S>(lanes, [&](auto strip, int64_t lane) JAXPOOL_LAMBDA {
        using St = decltype(strip);
        using Line = Sums<Src, St>;
        Line sums{}, base{};
        if (done % kLongestChain) sums = *reinterpret_cast<Line*>(recent + slot);
        const char* from = shifted(sources, (first * block.src_pitch + lane) * sizeof(Src));
        const auto add = [&](int64_t r) JAXPOOL_LAMBDA {
          const Src* at = reinterpret_cast<const Src*>(from);
          from = shifted(from, pitch * sizeof(Src));
          sums += weights ? Line::from(at) * weights[first + r * step] : Line::from(at);
        };
        if (emits) {
          if (done >= kLongestChain) base = *reinterpret_cast<Line*>(older + slot);
          for (int64_t r = 0, e = begin;; add(r++)) {
            for (; e < due[r]; ++e) emit(e, base + sums, slot, lane);
            if (r == streams) break;
          }
        } else {
          for (int64_t r = 0; r < streams; ++r) add(r);
        }
        *reinterpret_cast<Line*>(recent + slot) = sums;
        pacer.did(St::U * (streams + 2 * (emitted - begin)));
        slot += sizeof(Line) / sizeof(S);
      });
      if (streams && (done + streams) % kLongestChain == 0) settle(slot, done < kLongestChain);
    }
  }

  // The `count` spans from `spans` on, a period apart, which all hold the source before `pivot`.
  void pool_around(int64_t pivot, const Span* spans, int64_t count) const {
    const int64_t period = table.period, step = table.step, dst_pitch = block.dst_pitch;
    const auto steps = [&](int64_t distance) { return step == 1 ? distance : distance / step; };
    S* below = nullptr;
    if (pivot > spans->first) {
      below = static_cast<S*>(Scratch(scratch).take(count * line * sizeof(S)));
      sweep(
          pivot - step, -step, count,
          [&](int64_t e) { return steps(pivot - spans[(count - 1 - e) * period].first); },
          [&](int64_t e, auto sums, int64_t slot, int64_t) JAXPOOL_LAMBDA {
            *reinterpret_cast<decltype(sums)*>(below + (count - 1 - e) * line + slot) = sums;
          });
    }
    sweep(
        pivot, step, count,
        [&](int64_t e) { return spans[e * period].count - steps(pivot - spans[e * period].first); },
        [&](int64_t e, auto sums, int64_t slot, int64_t lane) JAXPOOL_LAMBDA {
          const Span& span = spans[e * period];
          if (below) sums += *reinterpret_cast<decltype(sums)*>(below + e * line + slot);
          const S by = factor * static_cast<S>(span.factor);
          using Line = decltype(sums);
          const S* of_lane = factors.lanes ? factors.lanes + first_lane + lane : nullptr;
          sums =
              sums.scaled(of_lane ? Line::from(of_lane) * by : Line::filled(by), factors.divides);
          Dst* to = dst + span.place * dst_pitch + lane;
          for (int64_t c = span.copies; c-- > 0; to += dst_pitch) sums.to(to);
        });
  }

  void pool_class(const Span* spans, int64_t size) const {
    for (int64_t i = 0, count; i < size; i += count) {
      const Span* span = spans + i * table.period;
      const int64_t end = span->first + span->count * table.step;
      const auto holds = [&](const Span& next) { return next.count && next.first < end; };
      for (count = 1; i + count < size && holds(span[count * table.period]);) ++count;
      if (count < kLeastShared) count = 1;
      pool_around(count > 1 ? end : span->first, span, count);
    }
  }

  static void run(const Block& block, const Table& table, Scratch scratch) {
    Scan self(block, table, scratch);
    for (int64_t plane = 0; plane < block.planes.count; ++plane) {
      self.factor = self.factors.of_plane(plane);
      for (self.first_lane = 0; self.first_lane < block.lanes; self.first_lane += self.lanes) {
        const int64_t left = block.lanes - self.first_lane;
        self.lanes = left <= kMostLanes ? left : kMostLanes / 2;
        self.src = static_cast<const Src*>(block.src) + plane * block.planes.src_pitch;
        self.dst = static_cast<Dst*>(block.dst) + plane * block.planes.dst_pitch;
        self.src += self.first_lane, self.dst += self.first_lane;
        for (int64_t c = 0; c < min(table.period, table.size); ++c) {
          self.pool_class(table.spans + c, (table.size - c + table.period - 1) / table.period);
        }
      }
    }
  }
};

}  // namespace

void scan(const Block& block, const Table& table, Scratch scratch) {
  assert(block.rows.sources == 1 && block.rows.results == 1);
  with_types<Scan>(block, table, scratch);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
