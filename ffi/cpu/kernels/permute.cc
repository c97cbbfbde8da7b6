// Short windows of any kind along a short row of few lanes. Each vector of results is the sum of a
// few terms, and each term is one load whose lanes are permuted, masked and weighted.

#include "cpu/kernels/strip.h"
#include "cpu/kernels/sweep.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class S>
struct Recipe {
  using V = Reg<S>;
  static constexpr int W = kWidth<S>;

  struct Term {
    Words<V> picks;
    Mask<V> mask;  // unlike a weight of zero, it clears NaNs
    V weights;
    int64_t first;
  };
  struct Column {
    V factors;
    int64_t place, terms;
  };

  int64_t version;  // of the table that it was made from
  int64_t count;
  Column* columns;
  Term* terms;

  // Adds the terms that give each lane its source, where it has one.
  static Term* add_terms(int64_t (&sources)[W], V weights, Term* term) {
    for (;; ++term) {
      int64_t first = -1;
      for (int64_t source : sources)
        first = source >= 0 && (first < 0 || source < first) ? source : first;
      if (first < 0) return term;
      __builtin_memset(term, 0, sizeof *term);
      term->first = first;
      for (int l = 0; l < W; ++l) {
        if (sources[l] < 0 || sources[l] >= first + W) continue;
        constexpr int n = sizeof(S) / 4;
        for (int w = 0; w < n; ++w) term->picks[l * n + w] = (sources[l] - first) * n + w;
        term->mask[l] = -1, term->weights[l] = weights[l], sources[l] = -1;
      }
    }
  }

  void make(const Table& table, int64_t lanes, Scratch scratch) {
    const int64_t length = table.results * lanes;
    int64_t taps = 1;
    for (int64_t i = 0; i < table.size; ++i) taps = max(taps, table.spans[i].count);
    count = (length + W - 1) / W;
    columns = static_cast<Column*>(scratch.take(count * sizeof(Column)));
    // A tap's terms in one column start at least a vector apart, and columns hardly overlap.
    const int64_t most = taps * (4 * count + 2 * table.sources * lanes / W);
    Term* term = terms = static_cast<Term*>(scratch.take(most * sizeof(Term)));
    const Span* span = table.spans;
    for (Column* column = columns; column < columns + count; ++column) {
      column->place = min((column - columns) * W, length - W);
      const Span* of_lane[W];
      int64_t channel[W];
      for (int64_t l = 0, i = column->place / lanes, c = column->place % lanes; l < W; ++l) {
        while (span->place > i) --span;
        while (span->place + span->copies <= i) ++span;
        of_lane[l] = span, channel[l] = c, column->factors[l] = span->factor;
        if (++c == lanes) c = 0, ++i;
      }
      Term* const begin = term;
      for (int64_t t = 0; t < taps; ++t) {
        int64_t sources[W];
        V weights{};
        for (int l = 0; l < W; ++l) {
          const bool reads = t < of_lane[l]->count;
          sources[l] = reads ? (of_lane[l]->first + t) * lanes + channel[l] : -1;
          weights[l] = reads && table.weights ? table.weights[of_lane[l]->first + t] : 1;
        }
        term = add_terms(sources, weights, term);
      }
      column->terms = term - begin;
    }
    assert(term <= terms + most);
    version = table.version;
  }
};

template <class Src, class Dst>
struct Permute {
  using S = Sum<Src>;
  using V = Reg<S>;
  static constexpr int W = kWidth<S>;

  // R planes share each load of the recipe.
  template <int R, bool kDivides>
  JAXPOOL_INLINE static void rows(const Block& block, const Recipe<S>& recipe, int64_t plane,
                                  Pacer& pacer) {
    const Loop planes = block.planes;
    const Factors<S> by(block.scaling);
    const S* src = static_cast<const S*>(block.src) + plane * planes.src_pitch;
    Dst* dst = static_cast<Dst*>(block.dst) + plane * planes.dst_pitch;
    const int64_t copies = block.rows.results, *const places = block.rows.dst;
    V factors[R];
    unroll<R>([&](auto r) JAXPOOL_LAMBDA { factors[r] = broadcast<V>(by.of_plane(plane + r)); });
    const auto* term = recipe.terms;
    for (const auto *column = recipe.columns, *end = column + recipe.count; column < end;
         ++column) {
      V sums[R] = {};
      const int64_t place = column->place, terms = column->terms;
      for (const auto* last = term + terms; term < last; ++term) {
        unroll<R>([&](auto r) JAXPOOL_LAMBDA {
          const V picked = (V)pick_words(
              (Words<V>)load<W>(src + r * planes.src_pitch + term->first), term->picks);
          sums[r] += (V)((Mask<V>)picked & term->mask) * term->weights;
        });
      }
      const V shared = column->factors;
      unroll<R>([&](auto r) JAXPOOL_LAMBDA {
        const V factor = shared * factors[r];
        sums[r] = kDivides ? sums[r] / factor : sums[r] * factor;
      });
      for (int64_t c = 0; c < copies; ++c) {
        Dst* to = dst + place + places[c];
        unroll<R>([&](auto r) JAXPOOL_LAMBDA { store<W>(to + r * planes.dst_pitch, sums[r]); });
      }
      pacer.did(R * (terms + copies));
    }
  }

  static void run(const Block& block, const Table& table, Scratch scratch) {
    auto& recipe = *static_cast<Recipe<S>*>(scratch.keep(sizeof(Recipe<S>)));
    if (recipe.version != table.version) recipe.make(table, block.lanes, scratch);
    Pacer pacer(block.prefetching.next_tile);
    const bool divides = std::is_floating_point_v<Dst> && block.scaling.divides;
    int64_t plane = 0;
    const auto pool = [&](auto r) JAXPOOL_LAMBDA {
      for (; plane + r <= block.planes.count; plane += r) {
        divides ? rows<r, true>(block, recipe, plane, pacer)
                : rows<r, false>(block, recipe, plane, pacer);
      }
    };
    pool(Constant<4>{}), pool(Constant<1>{});
  }
};

}  // namespace

void permute(const Block& block, const Table& table, Scratch scratch) {
  assert(block.src_type == sum_type(block.src_type) && table.step == 1 && !block.scaling.lanes);
  assert(block.src_pitch == block.lanes && block.dst_pitch == block.lanes &&
         block.rows.sources == 1);
  const int64_t bytes = table.results * block.lanes * size_of(block.src_type);
  if (bytes < JAXPOOL_VECTOR_BYTES) return sum_spans(block, table);
  Block weighted = block;
  weighted.scaling.all *= block.rows.weights[0];
  with_types<Permute>(weighted, table, scratch);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
