// What slide.cc and prefix.cc share: a row of windows at stride 1, between zeros.
#pragma once

#include "cpu/kernels/support/descriptor.h"
#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// slide.cc shifts by up to a vector, which only the widest vectors do in one instruction.
constexpr int kLeastSlidBytes = 64;
inline bool can_double(int64_t taps, int64_t step, int64_t width) {
  return JAXPOOL_VECTOR_BYTES >= kLeastSlidBytes && taps / 2 * step <= width;
}

// prefix.cc works in groups of a window's length, which must be several vectors.
constexpr int64_t kLeastPrefixVectors = 8;

// Whether either kernel takes windows of `taps` sources that lie `step` elements apart.
inline bool can_slide(int64_t taps, int64_t step, int64_t width) {
  return can_double(taps, step, width) ||
         (2 * step <= width && taps * step >= kLeastPrefixVectors * width);
}

// Both kernels first read the sources before result 0. A shorter row does not repay that.
constexpr int64_t kLeastSlidVectors = 4;
constexpr int64_t kLeastSlidTaps = 5;  // fewer are loaded one by one, which needs no shifts

inline bool is_sliding_row(const Profile& p) {
  const Windows& w = p.along;
  return w.grid.stride == 1 && w.grid.window >= kLeastSlidTaps && !w.map && p.is_flat &&
         w.src_pitch == p.lanes && can_slide(w.grid.window, w.grid.dilation * p.lanes, p.width) &&
         min(w.sources, w.results) * p.lanes >= kLeastSlidVectors * p.width;
}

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

void plan_prefix(const SlidingRow&, const Block&, const Grid&, Program&);

// These plan whichever of the two kernels takes the windows. The first is given a block whose lanes
// are a whole row of results, and a grid that counts elements.
void plan_slid_row(const Block&, const Grid&, int64_t sources, const double* weights, Program&);
Planner plan_sliding_block;

}  // namespace jaxpool::cpu::JAXPOOL_ISA
