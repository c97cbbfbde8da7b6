// What passes between the planner and the kernels.
//
// A kernel has two halves. Its planning half is given a `Block` once, when a call is first seen,
// and adds its arguments to a `Program`. Its running half is called for every tile, and sees only
// those arguments and the tile's buffers. kernels/support/descriptor.h says how a kernel describes
// itself to the table.
//
// Everything under kernels/ and simd/ is compiled once for each instruction set, into a namespace
// of its own. It must use no inline function from outside that namespace, or the linker could hand
// an AVX2 copy to a baseline caller. So this header holds only plain data and declarations.
//
// The words that recur: "sources" are what a step reads and "results" what it writes, in either
// direction. "Lanes" are the contiguous elements after the pooled axes, such as channels, and
// "planes" are the independent copies before them, such as the items of a batch.
#pragma once

#include <cstdint>

#include "dtype.h"

namespace jaxpool::cpu {

// Buffers are numbered. The first ones are the call's arrays, which plan/arrays.cc lists, and each
// points at the current tile. kTileStart holds the index of the tile's first result along each
// axis.
enum : int64_t {
  kOperand,
  kResult,
  kFirstExtraArray,
  kMostArrays = 12,
  kTileStart = kMostArrays,
  kFirstScratch
};
struct Place {
  int64_t buffer, bytes;
};

// A pitch is the distance between neighbours along an axis, in elements.
struct Loop {
  int64_t count, src_pitch, dst_pitch;
};

// One result is the sum of `count` sources from `first` on. `factor` is its part of the `Scaling`.
struct Span {
  int64_t first, count;
  double factor;
};

// Evenly spaced windows, as if zeros lay around the sources. Going forward, result i adds up the
// sources origin + i * stride + j * dilation, for j < window. Going backward, source q stands at
// position origin + q * stride, and result i adds up whatever stands at i + j * dilation.
struct Grid {
  bool backward;
  int64_t window, stride, dilation, origin;
};

// Area resizing without spans. Along `axis`, results and sources lie end to end with these lengths.
struct Areas {
  int64_t axis, result_length, source_length;
};

// The taps of tapered windows that are not 0. Result i takes the phase i % period, whose taps read
// the sources at i / period * shift + offset. A source outside the axis counts as 0, and so does a
// result whose span is empty.
struct Tap {
  int64_t offset;
  double weight;
};
struct Phase {
  const Tap* taps;  // in the order of their offsets
  int64_t count;
};

// One pooled axis of a tile, borders included.
struct Windows {
  const Span* spans;  // one for each result
  int64_t results, sources;
  int64_t src_pitch, dst_pitch;
  int64_t step;           // the distance between the sources of a span
  int64_t classes;        // spans this far apart read the same residue class of sources, in order
  int64_t period, shift;  // away from the borders, spans recur after so many results and sources
  const double* weights;  // one for each source, or null if all are 1
  Grid grid;              // describes the same windows again, unless its window is 0
  // If this is not null, source i of all the above really lies at map[i]. That lets a border repeat
  // cells, and lets a result list any sources with any weights.
  const int64_t* map = nullptr;
  Areas areas = {};               // stands in for the spans if those are null
  const Phase* phases = nullptr;  // null if the windows are boxes
};

constexpr Span kOneSource{0, 1, 1};
constexpr Windows kCopy{&kOneSource, 1, 1, 0, 0, 1, 1, 1, 1, nullptr, {}};

// Each result is multiplied or divided once, by the product of its factors.
struct Scaling {
  bool divides;
  double all;
  const double *planes, *lanes;  // a factor for each plane or lane, or null if all are 1
  // Where 8-bit numbers are read or written, `offset` is then subtracted. An 8-bit result is that
  // difference, rounded, plus `zero_point`.
  int64_t offset = 0, zero_point = 0;
  bool ties_away = false;
  bool offsets_sources = false;  // whether `offset` is subtracted from each source instead
};

// No kernel adds up more float32 terms in a row than this, which bounds the rounding error.
constexpr int64_t kLongestChain = 32;

constexpr int kMostFusedAxes = 3;  // the most axes that one step pools

// The work of one kernel call: a piece of one step of one tile, of the shape (planes, pooled axes,
// lanes).
struct Block {
  Place src, dst;
  DType src_type, dst_type;
  Loop planes;
  Windows outer[kMostFusedAxes - 1], along;  // `along` is the innermost pooled axis
  int outer_axes;
  int64_t lanes;
  Scaling scaling;
  int64_t readable;  // how many elements may be read from `src` on
  int64_t spare;     // the first scratch buffer that nothing else uses
  int64_t chain;     // the most terms that a long sum may add up in float32
  // If `buffer` is not negative, it holds a factor for each source. Only a kernel that takes the
  // whole problem is given one. For the others, a prologue applies the factors.
  struct {
    int64_t buffer = -1, plane_pitch = 0;
  } source_factors;
};

// One pooled axis of the whole problem, before that is cut into tiles.
struct AxisShape {
  int64_t cells, windows, results;
  int64_t window, stride, dilation;  // the window is 0 if the axis is adaptive
  int64_t taps;                      // the most sources of one result
  int64_t overlap;                   // the most windows that hold one cell
  int64_t border_cells;              // the padded cells that repeat others, at both ends together
  bool is_plain;                     // whether it has no such border, and does not resize by area
  bool is_tiled;   // whether whole windows cover it from cell 0 on; going backward, to its end
  bool is_global;  // whether one window holds all the cells
};

// A step that the planner could make. The kernels say whether they want it.
struct StepShape {
  AxisShape axes[kMostFusedAxes];
  int rank;
  bool is_whole;  // whether only the planes lie before these axes, and only the lanes after them
  int64_t lanes, width;  // `width` lanes fill a vector
  DType operand_type;
  bool backward;
  bool rounds;               // whether the results are 8-bit numbers
  bool lanes_share_factors;  // whether the sources have factors, and all lanes the same ones
};

using Buffers = char* const*;
using Run = void (*)(const void* arguments, Buffers);

// Receives what the planning half of a kernel decides.
class Program {
 public:
  // Has each tile call `run`, with a copy of these arguments.
  virtual void add(Run run, const void* arguments, int64_t bytes) = 0;
  // Records that a kernel or one of its variants is used, so that tests can prove it.
  virtual void note(const char* kernel) = 0;
  // Returns a copy that lasts as long as the plan, aligned to a vector. Equal data is kept once.
  virtual const void* keep(const void* data, int64_t bytes) = 0;
  // Returns memory that lasts while the current block is planned.
  virtual void* borrow(int64_t bytes) = 0;
  // Makes a scratch buffer at least this large. Each buffer is an allocation of its own.
  virtual Place reserve(int64_t buffer, int64_t bytes) = 0;

 protected:
  ~Program();
};

struct Weighing;
struct MomentKernel;

// The kernels, as compiled for one instruction set. kernels/table.cc fills this in.
struct InstructionSet {
  const char* name;
  int vector_bytes;
  const char* (*kernel_name)(int row);    // null after the table's last row
  bool (*fuses)(const StepShape&);        // whether a kernel wants these axes in one step
  bool (*takes_whole)(const StepShape&);  // whether a kernel wants them with no prologue either
  void (*plan)(const Block&, Program&);   // hands the block to the first kernel that suits it
  void (*weigh)(const Weighing&, Program&);
  Run (*moment_kernel)(const MomentKernel&);
  // These move one element of a floating-point array, for the rare paths that need no speed.
  double (*read)(DType, const void* data, int64_t index);
  void (*write)(DType, void* data, int64_t index, double value);
};

}  // namespace jaxpool::cpu
