// What passes between the planner and the kernels.
//
// A kernel has two halves. The first is given a `Block` once, when the call is planned, and adds
// its arguments to a `Program`. The second runs for every tile, and sees only those arguments.
//
// Everything under kernels/ and simd/ is compiled once for each instruction set, into a namespace
// of its own. It must use no inline function from outside that namespace, or the linker could hand
// an AVX2 copy to a baseline caller. So this header holds only plain data and declarations.
#pragma once

#include <cstdint>

#include "dtype.h"

namespace jaxpool::cpu {

// Buffers are numbered. The first four start at the current tile. A weighted mean has weights that
// go with its operand (before) and with its result (after), one fill value, and one factor for all
// its weights. kTileStart holds the index of the tile's first result along each axis.
enum : int64_t {
  kOperand,
  kResult,
  kBefore,
  kAfter,
  kFill,
  kWeightScale,
  kTileStart,
  kFirstScratch
};
struct Place {
  int64_t buffer, bytes;
};

// Pitches count elements.
struct Loop {
  int64_t count, src_pitch, dst_pitch;
};

// One result: the sum of `count` sources from `first` on, and its factor of the scaling.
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

// A pooled axis of a tile, borders included.
struct Windows {
  const Span* spans;
  int64_t results, sources;
  int64_t src_pitch, dst_pitch;
  int64_t step;           // between the sources of a span
  int64_t classes;        // spans this far apart read the same residue class of sources, in order
  int64_t period, shift;  // away from the borders, spans recur after so many results and sources
  const double* weights;  // of each source, or null
  Grid grid;              // the same windows again, unless its window is 0
  // If not null, source i of all the above really lies at map[i]. So borders repeat cells, and a
  // result can list any sources with any weights.
  const int64_t* map = nullptr;
  Areas areas = {};  // in place of the spans, if those are null
};

constexpr Span kOneSource{0, 1, 1};
constexpr Windows kCopy{&kOneSource, 1, 1, 0, 0, 1, 1, 1, 1, nullptr, {}};

// Each result is multiplied or divided once, by the product of its factors.
struct Scaling {
  bool divides;
  double all;
  const double *planes, *lanes;  // a factor for each, or null
  // Where 8-bit numbers are read or written, `offset` is then subtracted. An 8-bit result is that,
  // rounded, plus `zero_point`.
  int64_t offset = 0, zero_point = 0;
  bool ties_away = false;
  bool centres = false;  // whether it is subtracted from each source instead, as only a gather can
};

constexpr int64_t kLongestChain = 32;  // of float32 additions, which bounds the rounding error

constexpr int64_t kMostHalvedWindow = 8;  // halve.cc takes the powers of two up to it
constexpr int64_t kMostHalvedBytes = 4;   // the lanes of a cell that halve_bytes.cc shuffles
constexpr int64_t kLeastHalvedRow = 16;   // bytes of its narrowest vector
constexpr int64_t kMostPermutedRows = 2;  // that permute.cc adds up as it loads

// Copies of a result are stored from registers, but more would be too many streams.
constexpr int64_t kMostCopies = 4;

constexpr int64_t kMostIntegerTaps = 128;  // 8-bit numbers, less a zero point, that 16 bits can sum

// A piece of a tile, of the shape (planes, pooled axes, lanes). Lanes are contiguous.
constexpr int kMostFusedAxes = 3;
struct Block {
  Place src, dst;
  DType src_type, dst_type;
  Loop planes;
  Windows outer[kMostFusedAxes - 1], along;
  int outer_axes;
  int64_t lanes;
  Scaling scaling;
  int64_t readable;  // elements from `src` on
  int64_t spare;     // the first buffer that nothing else uses
  // If not negative, buffer kBefore has a weight for each source, with this pitch between planes.
  int64_t plane_weights = -1;
  int64_t chain;  // the most terms that a long sum may add up in float32
};

// A copy that multiplies by weights, or divides by them. A weight of 0 gives 0, whatever it meets,
// or if it divides a result, the fill value.
struct Weighing {
  Place src, dst;
  DType src_type, dst_type;
  int64_t weights;  // their buffer
  bool divides;
  int64_t cells, lanes;  // of a contiguous row. The lanes of a cell share a weight.
  const struct Row {
    int64_t src, dst, weight;
  }* rows;
  int64_t row_count;
};

using Buffers = char* const*;
using Run = void (*)(const void* arguments, Buffers);

class Program {
 public:
  // Each tile will call `run`, with a copy of these arguments.
  virtual void add(Run run, const void* arguments, int64_t bytes) = 0;
  // Records that a kernel is used, so that tests can prove it.
  virtual void note(const char* kernel) = 0;
  // A copy that lasts as long as the plan, aligned to a vector. Equal data is kept only once.
  virtual const void* keep(const void* data, int64_t bytes) = 0;
  // Memory for planning the current block.
  virtual void* borrow(int64_t bytes) = 0;
  // Makes a scratch buffer at least this large. Each is an allocation of its own.
  virtual Place reserve(int64_t buffer, int64_t bytes) = 0;

 protected:
  ~Program();
};

struct InstructionSet {
  const char* name;
  int vector_bytes;
  void (*plan)(const Block&, Program&);  // hands the block to the kernel that suits it
  void (*weigh)(const Weighing&, Program&);
  // One element of a floating-point array, for the rare paths that need no speed.
  double (*read)(DType, const void* data, int64_t index);
  void (*write)(DType, void* data, int64_t index, double value);
};

}  // namespace jaxpool::cpu
