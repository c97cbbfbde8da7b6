// Short windows of any kind, with too few lanes to fill a vector. Vectors run along the results,
// and on over the ends of rows. Each vector of results is the sum of a few terms, and each term is
// a sum of shifted loads whose lanes are then permuted, masked and weighted. The table of terms
// covers a stretch of planes, and four stretches are made side by side, so that they share each
// look-up. An outer axis, from split_rows.cc, adds a second row to each load or more rows to each
// store.

#include "cpu/kernels/few_lanes/permute.h"
#include "cpu/kernels/few_lanes/pack.h"
#include "cpu/kernels/many_lanes/gather.h"
#include "cpu/kernels/support/interior.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

namespace {

constexpr int kStretches = 4;
constexpr int64_t kLongestStretch = 64;  // in vectors, so that its terms stay in the cache
// An interior needs this many vectors to repay a call of its own. At stride 1 it needs fewer,
// because a gather then sums it with no permutation.
constexpr int64_t kLeastRecurring = 32, kLeastUnpermuted = 6;

struct Term {
  int64_t first, count;
  const void *picks, *weights;  // a pick of -1 clears its lane, which a weight of 0 would not
};

// A vector of results, which is stored `copies` times side by side.
struct ResultVector {
  int64_t place, terms, copies;
  const void* factors;
};

// A stretch is `group` planes.
struct Permute : Frame {
  Kept<ResultVector> vectors;
  Kept<Term> terms;
  int64_t group, tap_pitch;
  int64_t second_row;  // its distance from the first row of sources, or 0 if there is none
  int64_t result_rows, row_pitch;
};

template <class Src, class Dst, int R, bool kHasOuterAxis>
void permute(const void* arguments, Buffers buffers) {
  using S = Sum<Src>;
  using V = Reg<S>;
  constexpr int W = kWidth<S>;
  const Permute p = *static_cast<const Permute*>(arguments);
  const int64_t src_pitch = p.group * p.planes.src_pitch, dst_pitch = p.group * p.planes.dst_pitch;
  for (int64_t next = 0; next < p.planes.count; next += R * p.group) {
    const int64_t plane = min(next, p.planes.count - R * p.group);
    const Src* const src = p.src_of<Src>(buffers, plane);
    Dst* const dst = p.dst_of<Dst>(buffers, plane);
    S of_plane[R];
    unroll<R>([&](auto r) JAXPOOL_LAMBDA { of_plane[r] = p.of_plane<S>(plane + r); });
    const Term* term = p.terms.data;
    for (const ResultVector& vector : p.vectors) {
      V sums[R] = {};
      for (const Term* const end = term + vector.terms; term != end; ++term) {
        const Src* from = src + term->first;
        V x[R];
        unroll<R>([&](auto r) JAXPOOL_LAMBDA { x[r] = load<W>(from + r * src_pitch); });
        const auto add = [&](const Src* at) JAXPOOL_LAMBDA {
          unroll<R>([&](auto r) JAXPOOL_LAMBDA { x[r] += load<W>(at + r * src_pitch); });
        };
        const auto fetch = [&](const Src* at) JAXPOOL_LAMBDA {
          if (p.src_ahead)
            unroll<R>([&](auto r) JAXPOOL_LAMBDA { prefetch(at + r * src_pitch, p.src_ahead); });
        };
        for (int64_t j = term->count; --j;) add(from += p.tap_pitch);
        if (kHasOuterAxis && p.second_row) {
          for (int64_t j = 0; j < term->count; ++j) add(from + p.second_row - j * p.tap_pitch);
          fetch(from + p.second_row);
        }
        const auto picks = load_bytes<Picks>(term->picks);
        const V weights = load_bytes<V>(term->weights);
        unroll<R>([&](auto r) JAXPOOL_LAMBDA { sums[r] += (V)pick((Picks)x[r], picks) * weights; });
        fetch(from);
      }
      const V factors = load_bytes<V>(vector.factors);
      p.finish<Src, Dst, R>(sums, [&](int r) JAXPOOL_LAMBDA { return factors * of_plane[r]; });
      Dst* to = dst + vector.place;
      int64_t copies = vector.copies;
      do {
        for (int64_t row = 0; row < (kHasOuterAxis ? p.result_rows : 1); ++row) {
          Dst* const at = to + row * p.row_pitch;
          unroll<R>([&](auto r) JAXPOOL_LAMBDA { store<W>(at + r * dst_pitch, sums[r]); });
          if (p.dst_ahead)
            unroll<R>([&](auto r) JAXPOOL_LAMBDA { prefetch(at + r * dst_pitch, p.dst_ahead); });
        }
        to += W;
      } while (--copies);
    }
  }
}

// Works out the vectors and terms of a stretch of `group` planes.
class Recipe {
 public:
  Recipe(const Block& block, int64_t group, Program& program)
      : block_(block),
        w_(block.along),
        program_(program),
        width_(width_of(block)),
        readable_(readable_from_last(block, group)),
        vectors(program),
        terms(program) {
    const int64_t length = group * w_.results * block.lanes;
    assert(length >= width_);
    for (int64_t place = 0; place < length; place += width_)
      add_vector(min(place, length - width_), group > 1 ? block.scaling.planes : nullptr);
  }

 private:
  // The taps that a lane has yet to get, and where its source 0 lies.
  struct Rest : Span {
    int64_t origin;
    Span later;
  };
  // A window that wraps around starts from its lowest source, as its neighbours do.
  Rest rest_of(const Span& span, int64_t origin) const {
    for (int64_t t = 1; w_.map && t < span.count; ++t) {
      if (source_of(w_, span, t) + w_.step < source_of(w_, span, t - 1))
        return {{span.first + t * w_.step, span.count - t, 1}, origin, {span.first, t, 1}};
    }
    return {span, origin, {}};
  }
  int64_t place_of(const Rest& rest, int64_t tap = 0) const {
    return rest.origin + source_of(w_, rest, tap) * w_.src_pitch;
  }

  void add_vector(int64_t place, const double* of_planes) {
    Rest rests[kWords];
    double factors[kWords];
    for (int64_t l = 0; l < width_; ++l) {
      const Element element(block_, place + l, of_planes);
      rests[l] = rest_of(element.span, element.origin), factors[l] = element.factor;
    }
    const int64_t before = terms.size();
    while (add_term(rests)) continue;
    const ResultVector vector{place, terms.size() - before, 1,
                              keep_numbers(factors, width_, block_, program_)};
    ResultVector* last = vectors.size() ? &vectors.back() : nullptr;
    const Term* added = terms.begin() + before;
    if (last && last->terms == vector.terms && last->factors == vector.factors &&
        last->place + last->copies * width_ == place &&
        !__builtin_memcmp(added, added - vector.terms, vector.terms * sizeof(Term))) {
      ++last->copies;
      return terms.resize_down(before);
    }
    vectors.add(vector);
  }

  // Loads from the lowest tap on. Each lane that this reaches gets as many taps as all of them can.
  bool add_term(Rest* rests) {
    const int64_t pitch = w_.step * w_.src_pitch, words = kWords / width_;
    int64_t first = INT64_MAX, count = INT64_MAX;
    for (int64_t l = 0; l < width_; ++l)
      first = rests[l].count ? min(first, place_of(rests[l])) : first;
    if (first == INT64_MAX) return false;
    const auto reaches = [&](const Rest& rest) {
      return rest.count && place_of(rest) < first + width_;
    };
    for (const Rest* rest = rests; rest < rests + width_; ++rest) {
      if (!reaches(*rest)) continue;
      int64_t alike = 1;
      while (alike < rest->count && weight_of(w_, *rest, alike) == weight_of(w_, *rest, 0) &&
             place_of(*rest, alike) == place_of(*rest) + alike * pitch)
        ++alike;
      count = min(count, alike);
    }
    // The last load must end within the array.
    assert(readable_ >= width_);
    if (count > 1) count = min(count, (readable_ - width_) / pitch + 1);
    first = min(first, readable_ - width_ - (count - 1) * pitch);

    int32_t picks[kWords];
    double weights[kWords];
    for (int64_t l = 0; l < width_; ++l) {
      Rest& rest = rests[l];
      const bool picked = reaches(rest);
      for (int64_t i = 0; i < words; ++i)
        picks[l * words + i] = picked ? (place_of(rest) - first) * words + i : -1;
      weights[l] = picked ? weight_of(w_, rest, 0) : 1;
      if (picked) rest.first += count * w_.step, rest.count -= count;
      if (!rest.count) rest = {rest.later, rest.origin, {}};
    }
    terms.add({first, count, program_.keep(picks, sizeof picks),
               keep_numbers(weights, width_, block_, program_)});
    return true;
  }

  const Block& block_;
  const Windows& w_;
  Program& program_;
  int64_t width_, readable_;

 public:
  List<ResultVector> vectors;
  List<Term> terms;
};

// The number of planes after which their factors recur.
int64_t period_of(const Block& block) {
  const double* factors = block.scaling.planes;
  const int64_t planes = block.planes.count;
  int64_t period = 1;
  while (factors && (planes % period || __builtin_memcmp(factors, factors + period,
                                                         (planes - period) * sizeof(double))))
    ++period;
  return period;
}

void plan_planes(const Block& block, Program& program) {
  const int64_t width = width_of(block), planes = block.planes.count, period = period_of(block);
  const int64_t row = block.along.results * block.lanes;
  const int64_t largest = block.planes.dst_pitch == row ? planes : 1;
  // This looks for the group of planes that wastes the fewest lanes, and prefers a small one.
  int64_t group = 0, stretches = 0, least = INT64_MAX;
  for (int64_t g = 1; g <= largest && (!group || g * row <= kLongestStretch * width); ++g) {
    const int64_t readable = readable_from_last(block, g);
    if (g * row < width || readable < width || (g > 1 && g % period)) continue;
    const int64_t r = planes >= kStretches * g ? kStretches : 1, vectors = ceil_div(g * row, width);
    // Work counts quarters of a vector. Each pass pays for its loop, and each vector for its table.
    const int64_t work = ceil_div(planes, r * g) * (4 * vectors + 2) * (r + 2) + 4 * vectors;
    if (work < least) least = work, group = g, stretches = r;
  }
  if (!group) return program.note("narrow gather"), plan_gather(block, program);
  const bool row_fills_vector = min(row, readable_from_last(block, 1)) >= width;
  // Windows may lie too far apart to share a load, most of all over the end of a row. With more
  // slots each, fewer share one.
  for (Permuting p(block); p.packs() && !block.outer_axes; p.slots *= 2) {
    if (plan_packed(block, group, p.slots, program)) return;
    if (group > 1 && row_fills_vector && plan_packed(block, 1, p.slots, program)) return;
  }

  const Recipe recipe(block, group, program);
  const Windows& outer = block.outer_axes ? block.outer[0] : kCopy;
  Permute arguments{{block, program},
                    recipe.vectors.keep(),
                    recipe.terms.keep(),
                    group,
                    block.along.step * block.along.src_pitch,
                    (outer.spans->count - 1) * outer.step * outer.src_pitch,
                    outer.results,
                    outer.dst_pitch};
  if (group > 1) arguments.of_planes = nullptr;
  // A stretch's successor lies beyond all the stretches that are being made, so the lead must too.
  const auto further = [&](int64_t ahead, int64_t pitch, DType dtype) {
    const int64_t bytes = stretches * group * pitch * size_of(dtype);
    return ahead && bytes <= kFurthestAhead ? max(ahead, bytes) : ahead;
  };
  arguments.src_ahead = further(arguments.src_ahead, block.planes.src_pitch, block.src_type);
  arguments.dst_ahead = further(arguments.dst_ahead, block.planes.dst_pitch, block.dst_type);
  const Run run = with_types(block, [&](auto src, auto dst) {
    using Src = decltype(src);
    using Dst = decltype(dst);
    if (stretches == 1) return permute<Src, Dst, 1, true>;
    return block.outer_axes ? permute<Src, Dst, kStretches, true>
                            : permute<Src, Dst, kStretches, false>;
  });
  program.add(run, &arguments, sizeof arguments);
}

}  // namespace

// In a long row, the periods between the borders serve as planes.
void plan_permute(const Block& block, Program& program) {
  const Windows& w = block.along;
  assert(block.outer_axes <= 1 && w.dst_pitch == block.lanes);
  const Interior interior(w);
  const int64_t results = interior.end - interior.begin,
                vectors = results * block.lanes / width_of(block);
  if (w.period == 1 && w.shift * w.src_pitch == block.lanes && !block.scaling.lanes &&
      vectors >= kLeastUnpermuted) {
    plan_gather(part_of(block, interior.begin, interior.end), program);
    interior.plan_borders(block, plan_planes, program);
  } else if (results >= kStretches * w.period &&
             vectors >= (block.planes.count < kStretches || block.outer_axes
                             ? kLeastRecurring
                             : 2 * kLongestStretch)) {
    interior.plan_periods(block, plan_planes, program);
  } else {
    plan_planes(block, program);
  }
}

bool suits_permute(const Profile& p) {
  return p.lanes < p.width && p.is_flat && p.taps <= kLongestChain;
}

double permute_cost(const Profile& p) {
  return p.taps > kLongestChain ? kImpossible : Permuting(p).cost();
}

extern const Kernel kPermute{"permute", suits_permute, plan_permute};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
