// What slide.cc and prefix.cc share: a row of windows at stride 1, between zeros.
#pragma once

#include "cpu/kernels/support/strip.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

// In elements. The frame's lanes are a whole row of results.
struct Row : Frame {
  int64_t sources, newest;  // the last tap of result 0
  const void* weights;
  double factor;

  Row(const Block& row, const Grid& grid, int64_t sources, const double* weights, Program& program)
      : Frame(row, program),
        sources(sources),
        newest(grid.origin + (grid.window - 1) * grid.dilation),
        weights(keep_numbers(weights, sources, row, program)),
        factor(row.scaling.all) {
    assert(min(sources, lanes) >= width_of(row));
  }

  // The weighted sources from i on.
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

void plan_prefix(const Row&, const Block&, const Grid&, Program&);

}  // namespace jaxpool::cpu::JAXPOOL_ISA
