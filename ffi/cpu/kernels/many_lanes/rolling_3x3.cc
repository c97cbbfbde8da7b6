// Windows of 3x3 at stride 1. Vectors run along the lanes, and each column of three sources is
// summed once, and stays in registers for the three results that hold it.

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

constexpr int kTaps = 3;
constexpr int64_t kMostVectors =
    JAXPOOL_VECTOR_BYTES > 32 ? 8 : 4;  // three such strips fit the registers

// The rows that one result of the outer axis adds up.
struct OuterWindow {
  int64_t first, count;
  double weights[kTaps], factor;
};

struct Rolling3x3 : Frame {
  Kept<OuterWindow> rows;
  int64_t tap_pitch, row_pitch, src_pitch, dst_pitch;
  int64_t sources, results, origin;
  const void *weights, *factors;  // a weight for each source, or null; a factor for each result
};

template <class St>
void pool_3x3(const void* arguments, Buffers buffers) {
  using Src = typename St::Src;
  using S = typename St::S;
  const Rolling3x3 r = *static_cast<const Rolling3x3*>(arguments);
  const int64_t last = St::last_of(r.lanes);
  for (int64_t plane = 0; plane < r.planes.count; ++plane) {
    auto* dst = r.dst_of<typename St::Dst>(buffers, plane);
    for (const OuterWindow row : r.rows) {
      const S factor = r.of_plane<S>(plane) * S(row.factor);
      const Src* const src = r.src_of<Src>(buffers, plane) + row.first;
      St::cover(r.lanes, [&](int64_t lane) JAXPOOL_LAMBDA {
        St one{}, two{};  // the sums of the last column, and of the last two
        for (int64_t i = 1 - kTaps; i < r.results; ++i) {
          St column{};
          if (const int64_t j = i + r.origin + kTaps - 1; j >= 0 && j < r.sources) {
            const Src* from = src + j * r.src_pitch + lane;
            prefetch<St::n * sizeof(Src)>(from, r.src_ahead);
            each<kTaps>([&](auto t) JAXPOOL_LAMBDA {
              if (t < row.count)
                column.add(St::from(from + t * r.tap_pitch, last), S(row.weights[t]));
            });
            if (r.weights) column.multiply(static_cast<const S*>(r.weights)[j]);
          }
          St sums = two;
          sums.add(column), two = one, two.add(column), one = column;
          if (i < 0) continue;
          sums.scale(factor * static_cast<const S*>(r.factors)[i], r, lane, last);
          sums.to(dst + i * r.dst_pitch + lane, last, r.dst_ahead);
        }
      });
      dst += r.row_pitch;
    }
  }
}

void plan_rolling_3x3(const Block& block, Program& program) {
  const Windows &outer = block.outer[0], &w = block.along;
  assert(block.outer_axes == 1 && w.grid.window == kTaps && w.grid.stride * w.grid.dilation == 1);
  assert(block.lanes >= width_of(block));
  List<OuterWindow> rows(program);
  for (const Span* span = outer.spans; span < outer.spans + outer.results; ++span) {
    assert(span->count <= kTaps);
    rows.add({span->first * outer.src_pitch, span->count, {}, block.scaling.all * span->factor});
    for (int64_t t = 0; t < span->count; ++t) rows.back().weights[t] = weight_of(outer, *span, t);
  }
  List<double> factors(program);
  for (int64_t i = 0; i < w.results; ++i) factors.add(w.spans[i].factor);
  Rolling3x3 arguments{{block, program},
                       rows.keep(),
                       outer.step * outer.src_pitch,
                       outer.dst_pitch,
                       w.src_pitch,
                       w.dst_pitch,
                       w.sources,
                       w.results,
                       origin_of(w.grid),
                       keep_numbers(w.weights, w.sources, block, program),
                       keep_numbers(factors.begin(), w.results, block, program)};
  if (arguments.src_ahead)
    arguments.src_ahead += (kTaps - 1) * arguments.tap_pitch * size_of(block.src_type);
  const Run run = with_strip(block, kMostVectors, [](auto strip) -> Run {
    using St = decltype(strip);
    if constexpr (St::n >= kWidth<typename St::S>) return pool_3x3<St>;
    return nullptr;
  });
  program.add(run, &arguments, sizeof arguments);
}

// With more lanes, a row would take several passes, and those are slow if it comes from memory.
constexpr int64_t kMostStreamedLanes = 128;

bool suits(const Profile& p) {
  const auto fits = [](const Windows& w) {
    return w.grid.window == kTaps && w.grid.stride * w.grid.dilation == 1 && !w.map;
  };
  const bool streams = p.src.buffer == kOperand && size_of(p.src_type) >= 4;
  return p.outer_axes == 1 && fits(p.outer[0]) && fits(p.along) && p.lanes >= p.width &&
         (!streams || p.lanes <= kMostStreamedLanes);
}

}  // namespace

// The fused gather already asks for the two axes in one step.
extern const Kernel kRolling3x3{"rolling 3x3", suits, plan_rolling_3x3};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
