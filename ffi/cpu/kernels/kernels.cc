// The planner's table. A pooled axis gets the first kernel that suits it.

#include "cpu/kernel.h"
#include "cpu/kernels/sweep.h"

#define JAXPOOL_QUOTE(name) #name
#define JAXPOOL_NAME(name) JAXPOOL_QUOTE(name)

namespace jaxpool::cpu::JAXPOOL_ISA {

using OnTable = void(const Block&, const Table&, Scratch);
using OnGrid = void(const Block&, const Grid&, Scratch);
OnTable fold, gather, permute, scan, transposed_gather, transposed_scan;
OnGrid slide, strides, tiles;

namespace {

constexpr int64_t kQuad = 4;                // lanes; fewer leave most of each register idle
constexpr int64_t kLongestSlidStride = 32;  // beyond it, most of the sums would be thrown away
constexpr int64_t kMostStreams = 16;        // taps, if each is a stream from memory
constexpr int64_t kStreamLanes = 256;  // from here on, taps that no window shares are such streams
constexpr int64_t kEvictingLanes = 1024;  // and from here on, shared ones evict each other
constexpr int64_t kMostOverlap = 8;       // windows per cell; beyond it, sharing their sums pays
constexpr int64_t kMostStrides = 4;       // in a short window; each is one more load
constexpr int64_t kMostTerms = 3;         // taps of a permuted window; each is at least one term
constexpr int64_t kLongestRecipe = 2048;  // elements of a row, whose terms then stay in the cache
constexpr int64_t kRowsPerRecipe = 64;    // that repay the listing of those terms

bool is_long(const Shape& s) {
  if (s.stride == 1 && s.dilation == 1 && s.window) {
    return s.taps > (s.lanes < kEvictingLanes && s.results >= kGroup ? kMostTaps : kMostStreams);
  }
  return s.taps > (s.lanes < kStreamLanes ? kMostTaps : kMostStreams) ||
         (s.overlap > kMostOverlap && s.taps > kMostOverlap);
}

bool has_tiles(const Shape& s) {
  const bool is_power_of_two = s.window == 2 || s.window == 4 || s.window == 8;
  return s.gridded && s.lanes == 1 && s.tiled && is_power_of_two && s.sources >= s.width &&
         s.results >= s.width;
}

bool has_small_stride(const Shape& s) {
  const int64_t windows = s.backward ? s.sources : s.results;
  return s.gridded && s.lanes == 1 && s.stride >= 2 && s.stride <= 4 && s.dilation == 1 &&
         s.window >= s.stride && s.window <= kMostStrides * s.stride && windows >= kQuad;
}

bool has_stride_two(const Shape& s) {
  return has_small_stride(s) && s.stride == 2 && (!s.backward || s.results >= 2 * s.width);
}

bool has_unit_stride(const Shape& s) {
  const bool shares_loads = s.lanes % (2 * s.width) == 0 && s.window >= kLeastSharedTaps &&
                            s.dilation == 1 && !is_long(s);
  return s.gridded && s.stride == 1 && s.lanes < 4 * s.width && s.results * s.lanes >= kQuad &&
         !shares_loads;
}

bool has_few_terms(const Shape& s) {
  const int64_t row = s.results * s.lanes;
  const bool shrinks = 2 * s.sources > 3 * s.results;  // then each tap takes several loads
  const bool broadcasts = s.lanes == 1 && s.results >= 4 * s.width * s.sources;
  return s.innermost && s.lanes < s.width && s.dilation == 1 && s.taps <= kMostTerms && !shrinks &&
         !broadcasts && row >= s.width && row <= kLongestRecipe && s.rows >= kRowsPerRecipe;
}

bool has_long_stretches(const Shape& s) {
  const int64_t least = s.rows >= s.width ? 2 * s.width : s.width;  // shorter ones transpose well
  const bool sums = !s.backward && s.taps >= least && s.overlap <= kMostOverlap;
  const bool fills = s.results >= least * s.sources && s.taps <= 2;
  return s.innermost && s.lanes == 1 && s.dilation == 1 && (sums || fills);
}

bool has_planes(const Shape& s) { return s.innermost && s.lanes < kQuad && s.rows >= s.width; }
bool has_long_planes(const Shape& s) { return has_planes(s) && is_long(s); }

// Working out every position costs less than a table of results that are a few numbers each.
bool has_only_its_row(const Shape& s) {
  return s.gridded && s.stride <= kLongestSlidStride &&
         (s.lanes < kQuad || (s.lanes < 2 * s.width && (s.dilation > 1 || is_long(s))));
}

bool always(const Shape&) { return true; }

using K = Kernel;
constexpr Kernel kKernels[] = {
    {"tiles", has_tiles, K::kPoolsRows | K::kReadsHalves | K::kGoesLast, nullptr, tiles},
    {"pairs", has_stride_two, K::kReadsHalves | K::kGoesLast, nullptr, strides},
    {"slide", has_unit_stride, 0, nullptr, slide},
    {"permute", has_few_terms, K::kReadsBuffer | K::kCopiesRows, permute, nullptr},
    {"strides", has_small_stride, K::kReadsHalves, nullptr, strides},
    {"fold", has_long_stretches, K::kWantsFourPlanes, fold, nullptr},
    {"transposed-scan", has_long_planes, K::kWantsPlanes | K::kSharesSums, transposed_scan,
     nullptr},
    {"transposed-gather", has_planes, K::kWantsPlanes | K::kTakesRuns, transposed_gather, nullptr},
    {"strided-slide", has_only_its_row, 0, nullptr, slide},
    {"scan", is_long, K::kSharesSums, scan, nullptr},
    {"gather", always, K::kPoolsRows | K::kTakesRuns, gather, nullptr},
};

}  // namespace

extern const InstructionSet kInstructionSet{JAXPOOL_NAME(JAXPOOL_ISA), JAXPOOL_VECTOR_BYTES,
                                            kKernels, sizeof kKernels / sizeof *kKernels};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
