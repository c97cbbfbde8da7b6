// The window arithmetic of one axis, shared by the CPU and CUDA kernels.
//
// Each window reads an arithmetic progression of cells, and each cell lies in an arithmetic
// progression of windows. So both directions are gathers: nothing scatters.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define JAXPOOL_HOST_DEVICE __host__ __device__
#else
#define JAXPOOL_HOST_DEVICE
#endif

namespace jaxpool {

template <class Index, class Divisor>
JAXPOOL_HOST_DEVICE constexpr Index ceil_div(Index a, Divisor b) {  // for a >= 0
  return a / b + (a % b != 0);
}

// The indices first, first + step, ... Its axis knows the step.
template <class Index>
struct Taps {
  Index first, count;
};

// A Divisor is an Index that may know a quicker way to divide by it. No dividend is negative.
template <class Index, class Divisor = Index>
struct BasicAxis {
  Divisor size;     // cells
  Divisor windows;  // results of the forward direction
  Index window;     // taps per window; 0 if the windows are adaptive
  Divisor stride;
  Divisor dilation;  // the step between the cells of a window
  Index pad_low;
  Index data_end;                // cells from here on are cropped
  Index count_begin, count_end;  // taps in this range count toward the divisor
  Divisor common;                // gcd(stride, dilation)
  Divisor window_step;           // between the windows of a cell: dilation / common
  Index inverse;                 // of stride / common, modulo window_step
  bool averaged;                 // false if the divisor is overridden

  JAXPOOL_HOST_DEVICE bool adaptive() const { return window == 0; }
  JAXPOOL_HOST_DEVICE Index extent() const { return (window - 1) * dilation + 1; }

  // No window from i on reads an earlier cell.
  JAXPOOL_HOST_DEVICE Index lowest_cell(Index i) const {
    if (adaptive()) return i * size / windows;
    return i * stride > pad_low ? i * stride - pad_low : 0;
  }

  // No cell from j on is read by an earlier window.
  JAXPOOL_HOST_DEVICE Index lowest_window(Index j) const {
    if (adaptive()) return j * windows / size;
    return j + pad_low < extent() ? 0 : (j + pad_low - extent()) / stride + 1;
  }

  // The cells that window i reads.
  JAXPOOL_HOST_DEVICE Taps<Index> cells_of(Index i) const {
    return adaptive() ? overlap(i, size, windows) : taps_within(i, 0, data_end);
  }

  // The windows that read cell j.
  JAXPOOL_HOST_DEVICE Taps<Index> windows_of(Index j) const {
    if (adaptive()) return overlap(j, windows, size);
    const Index at = j + pad_low;
    if (at < 0) return {0, 0};
    if (j >= data_end) return {windows, 0};
    Index first = lowest_window(j);
    const Index end = at / stride < windows ? at / stride + 1 : Index{windows};
    if (dilation == 1) return first < end ? Taps<Index>{first, end - first} : Taps<Index>{end, 0};
    // Window i has a tap at the cell only if i * stride = at, modulo the dilation.
    if (at % common != 0) return {0, 0};
    const Divisor step = window_step;
    const Index residue = at / common % step * inverse % step;
    first += (residue + step - first % step) % step;
    return first < end ? Taps<Index>{first, ceil_div(end - first, step)} : Taps<Index>{0, 0};
  }

  // This axis's factor of window i's divisor.
  JAXPOOL_HOST_DEVICE Index divisor(Index i) const {
    if (!averaged) return 1;
    return (adaptive() ? cells_of(i) : taps_within(i, count_begin, count_end)).count;
  }

 private:
  // The parts of `from` equal parts that part i of `to` equal parts overlaps.
  JAXPOOL_HOST_DEVICE static Taps<Index> overlap(Index i, Divisor from, Divisor to) {
    const Index first = i * from / to;
    return {first, ceil_div((i + 1) * from, to) - first};
  }

  JAXPOOL_HOST_DEVICE Taps<Index> taps_within(Index i, Index begin, Index end) const {
    Index first = i * stride - pad_low;
    if (first + extent() < end) end = first + extent();
    if (first < begin) first += dilation * steps_over(begin - first);
    if (first < end) return {first, steps_over(end - first)};
    return {end < begin ? begin : end, 0};
  }

  JAXPOOL_HOST_DEVICE Index steps_over(Index cells) const {
    return dilation == 1 ? cells : ceil_div(cells, dilation);
  }
};

}  // namespace jaxpool
