// The arguments of the tile kernel. Offsets into shared memory are in bytes.
//
// Each step of the kernel is split into items, which the threads of a block take in turn. An item
// works out its indices once and then repeats its work at fixed steps. Each repetition is a trip.
#pragma once

#include "cuda/plan/spans.h"

namespace jaxpool::cuda {

struct TiledAxis {
  BasicAxis<int32_t, FastDivisor> axis;
  FastDivisor inner_tiles, tiles;      // tile counts: of all later axes together, and of this one
  int32_t sources, results;            // extents of the whole arrays
  int32_t tile_sources, tile_results;  // extents of a full tile
  int64_t src_pitch, dst_pitch;        // in elements of the arrays
  // If this is 0, taps and divisors come from the slower functions of `axis`.
  int32_t has_spans;
  Spans divisors;
};

// Moves a tile between an array and shared memory. A run is a part of the tile that is contiguous
// in the array. Each element keeps its position within a packet, so runs of any length move in
// whole packets, except at their ends. Pitches and steps count elements.
//
// An item moves one packet on each trip, and steps either along its run or from run to run.
struct Transfer {
  int32_t buffer;  // offset in shared memory
  // A run's length is the tile's extent along `axis`, times `pitch`.
  int32_t axis, pitch;
  // A level is an axis along which the tile has several runs. The innermost comes first.
  int32_t items, levels;
  FastDivisor packets;  // items side by side in one run
  struct Level {
    FastDivisor extent;
    int32_t axis, shared_pitch;
    int64_t pitch;
  } level[kRank - 1];
  // A trip advances by `step` elements of the run, or by `step` runs if crosses_runs is set. That
  // is shared_step elements in shared memory, and array_step in the array.
  int32_t step, shared_step;
  int64_t array_step;
  int32_t crosses_runs;  // whether trips step along level[0]
};

// Kinds 1 to kMostUnrolledTaps have no names: they sum that many taps, unrolled.
enum PassKind : int32_t {
  kLoop = kMostUnrolledTaps + 1,  // loops over each result's taps
  kScan,                          // shares running sums among long windows at stride 1
  kStridedScan,                   // does the same at larger strides
  kDivide,                        // applies divisors that differ between windows
  kRegisterScan,                  // scans a few windows at stride 1, in registers
  kRolling3x3                     // sums rows and columns together; see Rolling3x3
};

// Results for each item. The number is odd so that neighbouring items start in different banks.
constexpr int kRegisterScanResults = 7;

// Sums one axis from one buffer into the next, or divides a buffer in place. Pitches and steps are
// in bytes.
//
// An item has three kinds of index. `along` is its result on the pass's axis, or for a scan its
// group of results. `lanes` covers all later axes as one, and `leading` covers the earlier axes,
// innermost first. An item's trips step through either the lanes or leading[0].
struct Pass {
  // If is_vector is set, each lane is a packet rather than one element.
  int32_t kind, is_vector, axis;
  int32_t src, dst;  // offsets of the two buffers
  // Whether the buffer starts at the result's position within a packet, or at the operand's.
  int32_t src_is_result;
  int32_t dst_is_result;
  int32_t items;
  struct Index {
    FastDivisor count;
    int32_t src_pitch, dst_pitch, table_pitch;
  } lanes, along, leading[kColumn];
  int32_t leading_axes;  // entries of `leading` in use
  int32_t trips, src_step, dst_step, table_step;
  // Items whose lane or leading[0] index is at least this make one trip fewer.
  int32_t first_short_lane, first_short_leading;
  int32_t tap_pitch;
  Spans taps;
  // A kLoop thread starts at tap (threadIdx.x & rotation), which avoids bank conflicts.
  int32_t rotation;
};

// The pass that sums rows and columns at once. An item walks down a strip of rows, at one column
// and channel. Its trips step along the outer axis.
struct Rolling3x3 {
  FastDivisor channels, columns, strips, depth;  // items along each axis
  struct {
    int32_t src, dst;
  } pitches[kChannel];
  Spans rows, taps;  // the taps along the rows, and along the columns
  int32_t strip_rows, outer, outer_step;
};

struct Tile {
  TiledAxis axes[kRank];
  int32_t backward;
  Transfer in, out;
  // If sums are wider than sources: the offset of the converted copy, and the packets to convert.
  int32_t widened, widened_packets;
  // If divisors differ, a table holds each row of windows' divisor, without the column's factor.
  // These are its offset and its number of entries, which is otherwise 0.
  int32_t table, table_size;
  FastDivisor table_rows, table_depth;
  int32_t pass_count;
  Pass passes[kRank - 1];
  Rolling3x3 rolling_3x3;
  // The factor that all divisors share. If there is a table, it includes that factor, and the
  // reciprocal here is 1. Otherwise the factor is applied as the results are stored.
  Scale<float> of_floats;
  Scale<double> of_doubles;
  // Whether storing must round as a division does, rather than multiply by the reciprocal.
  int32_t divides_on_store;
};

// Where a block's tile lies in the arrays. Each block writes this at the start of shared memory.
struct alignas(kPacketBytes) Placement {
  struct {
    int64_t src, dst;  // this axis's term of the tile's offset in each array
    int32_t first_source, sources, first_result, results;
  } axes[kRank];
  char zeros[kPacketBytes];  // read in place of the taps that a window lacks
};

}  // namespace jaxpool::cuda
