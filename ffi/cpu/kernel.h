// What passes between the planner, the stages and the kernels.
//
// Everything under kernels/ and simd/ is compiled once for each instruction set, into a namespace
// of its own. It must use no inline function from outside that namespace, or the linker could hand
// an AVX2 copy to a baseline caller. So this header holds only plain data.
#pragma once

#include <cstdint>

#include "dtype.h"

namespace jaxpool::cpu {

// Pitches and offsets count elements.

struct Loop {
  int64_t count, src_pitch, dst_pitch;
};

// The outer axes that a kernel pools along with its own. It adds up `sources` rows, and stores what
// it makes of them to `results` rows. Without such axes there is one of each, at offset 0.
struct Rows {
  int64_t sources, results;
  const int64_t *src, *dst;
  const double* weights;  // of each source row
};

// Each result is multiplied or divided once, by the product of its factors.
struct Scaling {
  bool divides;
  double all;
  const double* planes;  // a factor for each, or null
  const void* lanes;     // likewise, in the type of the sums
};

// The memory of the next tile, of which a burst is fetched whenever `due` work has been done.
constexpr int64_t kBurstBytes = 512;
struct Lookahead {
  int64_t due, interval;
  int64_t bursts, src_bursts, all_bursts;
  uintptr_t src, dst;  // where burst 0 would lie; those of `dst` follow those of `src`
};

struct Prefetching {
  int64_t src_ahead, dst_ahead;  // the bytes to fetch ahead of each access, or 0
  Lookahead* next_tile;
};

// A piece of a tile, of the shape (planes, the pooled axis, lanes). Lanes are contiguous.
struct Block {
  const void* src;
  void* dst;
  DType src_type, dst_type;
  Prefetching prefetching;
  Loop planes;
  int64_t src_pitch, dst_pitch;  // along the pooled axis
  int64_t lanes;
  Rows rows;
  Scaling scaling;
};

// `copies` results from `place` on, each the sum of the same `count` sources from `first` on.
struct Span {
  int64_t first, count, place, copies;
  double factor;  // of the scaling
};

// A span that recurs with the same weights: `shift` sources and `spacing` results further each
// time.
struct Run {
  const Span* span;
  int64_t repeats, shift, spacing;
};
constexpr int kGroup = 4;  // windows of a run that can share their loads

// Windows of any kind, borders included.
struct Table {
  const Span* spans;
  int64_t size;
  const Run* runs;  // the same spans, for kernels that sum in registers
  int64_t run_count;
  int64_t sources;
  int64_t results;
  int64_t step;           // between the sources of a span
  int64_t period;         // spans this far apart read the same residue class of sources, in order
  const double* weights;  // of each source, or null
  int64_t version;        // from 1 on; the same only for equal tables
};

// Evenly spaced windows over a source that holds their zero padding. The pooled axis and the lanes
// form one contiguous row, and `Scaling::lanes` runs along all of it.
//
// Going forward, result i adds up the sources i * stride + j * dilation, for j < window. Going
// backward, source q stands at position phase + q * stride, and result i adds up whatever stands at
// the positions i + j * dilation.
struct Grid {
  bool backward;
  int64_t sources, results;
  int64_t window, stride, dilation, phase;
};

// A kernel's temporary memory. Its nth request reuses the nth buffer, so pass it on by value.
struct Scratch {
  // Aligned to a cache line. Throws std::bad_alloc.
  void* take(int64_t bytes);
  // The same, but as the last call left it, or else zeros. Always ask for the same size.
  void* keep(int64_t bytes);

  class Buffers* buffers;
  int taken;
};

// What the planner knows of a pooled axis when it picks a kernel.
struct Shape {
  int64_t width;  // lanes in a vector
  bool backward;
  int64_t rows, lanes;  // the elements of the axes before and after it
  int64_t sources, results;
  int64_t taps;     // the most sources of a result
  int64_t overlap;  // the most windows that hold a cell
  bool innermost;
  bool tiled;                        // whether the windows cover it exactly
  bool gridded;                      // whether it can be given as a `Grid`
  int64_t window, stride, dilation;  // the window is 0 if it is adaptive
};

struct Kernel {
  enum Trait {
    kPoolsRows = 1,          // takes any `Rows`, or with a `Grid` those of tiled axes
    kReadsHalves = 2,        // takes a `Grid` in half precision
    kSharesSums = 4,         // costs a window's length for each tile, however few its results
    kWantsPlanes = 8,        // needs several vectors' worth of planes
    kGoesLast = 16,          // is as cheap as an outer axis, and would need a copy to go first
    kTakesRuns = 32,         // reads `Table::runs`
    kReadsBuffer = 64,       // reads only sums, and up to a vector past them
    kCopiesRows = 128,       // takes `Rows` with one source
    kWantsFourPlanes = 256,  // goes through its spans once for every four planes
  };

  const char* name;
  bool (*suits)(const Shape&);
  int traits;
  // One of these is null.
  void (*on_table)(const Block&, const Table&, Scratch);
  void (*on_grid)(const Block&, const Grid&, Scratch);
};

struct InstructionSet {
  const char* name;
  int vector_bytes;
  const Kernel* kernels;  // in order of preference; the last suits everything
  int kernel_count;
};

}  // namespace jaxpool::cpu
