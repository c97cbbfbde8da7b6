// What the planner tells the tile kernel. Shared memory is counted in bytes.
#pragma once

#include "cuda/plan/spans.h"

namespace jaxpool::cuda {

struct TiledAxis {
  BasicAxis<int32_t, FastDivisor> axis;
  FastDivisor inner_tiles, tiles;      // of the axes after it, and its own
  int32_t sources, results;            // of the array
  int32_t tile_sources, tile_results;  // of a full tile
  int64_t src_pitch, dst_pitch;        // in the arrays
  int32_t has_spans;                   // or else `axis` must work out taps and divisors
  Spans divisors;
};

// Moves a tile between an array and shared memory, as contiguous runs. Each element keeps its place
// within a packet, so any row length moves in whole packets. This counts elements.
//
// A thread takes items. Each is a packet, and is repeated along its run or across the runs.
struct Transfer {
  int32_t buffer;
  int32_t axis, pitch;    // a run is the tile's extent along this axis, at this pitch
  int32_t items, levels;  // the axes along which there are several runs
  FastDivisor packets;
  struct Level {
    FastDivisor extent;
    int32_t axis, shared_pitch;
    int64_t pitch;
  } level[kRank - 1];
  int32_t step, shared_step;  // in the run, or else along the first level
  int64_t array_step;
  int32_t crosses_runs;
};

// The first kinds are 1 to kMostUnrolledTaps, which unroll that many taps.
enum PassKind : int32_t {
  kLoop = kMostUnrolledTaps + 1,
  kScan,
  kStridedScan,
  kDivide,
  kBlocks,
  kRoll
};

constexpr int kBlockResults = 7;  // odd, so that neighbouring blocks start in different banks

// Sums one axis from one buffer into the next, or divides a buffer in place. A thread takes items.
// Each is a result, or for a scan or blocks a group of them, and is repeated for some lanes or
// lines.
struct Pass {
  int32_t kind, is_vector, axis;
  int32_t src, dst;       // in bytes
  int32_t src_is_result;  // whether it is aligned as the result is, or else as the operand
  int32_t dst_is_result;
  int32_t items;
  struct Index {
    FastDivisor count;
    int32_t src_pitch, dst_pitch, table_pitch;
  } lanes, along, lines[kColumn];
  int32_t line_axes;
  int32_t trips, src_step, dst_step, table_step;
  int32_t short_lane, short_line;  // items from here on make one trip fewer
  int32_t tap_pitch;
  Spans taps;
  int32_t rotation;  // a mask of the thread's index, by which it starts later in its window
};

// The pass that sums rows and columns at once. An item is one element of each row in a strip, and
// is repeated for some of the outer lines.
struct Roll {
  FastDivisor channels, columns, strips, depth;
  struct {
    int32_t src, dst;
  } pitches[kChannel];
  Spans rows, taps;  // the second is of the columns
  int32_t strip_rows, outer, outer_step;
};

struct Tile {
  TiledAxis axes[kRank];
  int32_t backward;
  Transfer in, out;
  int32_t widened, widened_packets;  // where the sources go as sums, unless they are sums already
  int32_t table, table_size;         // of each line's divisor, in bytes, if those differ
  FastDivisor table_rows, table_depth;
  int32_t pass_count;
  Pass passes[kRank - 1];
  Roll roll;
  Scale<float> of_floats;  // which the kDivide pass applies, or else `out`
  Scale<double> of_doubles;
  int32_t divides;  // whether `out` must do better than multiply by the reciprocal
};

// A block's own tile. It lies at the start of shared memory.
struct alignas(kPacketBytes) Placement {
  struct {
    int64_t src, dst;  // this axis's part of the offsets
    int32_t first_source, sources, first_result, results;
  } axes[kRank];
  char zeros[kPacketBytes];  // which stand in for the taps that a window lacks
};

}  // namespace jaxpool::cuda
