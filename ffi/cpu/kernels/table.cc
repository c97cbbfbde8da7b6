// The planner's table. A block gets the first kernel that suits it.

#include "cpu/kernels/support/planning.h"

namespace jaxpool::cpu::JAXPOOL_ISA {

Planner plan_cascade, plan_fold, plan_halve, plan_lines, plan_overlap, plan_roll, plan_scan,
    plan_slide;
void plan_weigh(const Weighing&, Program&);
double read_element(DType, const void*, int64_t);
void write_element(DType, void*, int64_t, double);

namespace {

// Costs are counted in unaligned loads for each result.
constexpr double kImpossible = 1e300;
constexpr double kQuadFoldCost = 3, kLoneFoldCost = 16;  // of a window, beyond its loads
constexpr double kFoldedLaneCost = 4;  // of each lane of a lone window, which is finished by itself
constexpr double kCascadeCost = 12;    // of each vector of sources

constexpr int64_t kStreamLanes = 256;  // from here on, each tap is a stream from memory
constexpr int64_t kMostStreams = 16;   // that the hardware follows
constexpr int64_t kMostOverlap = 7;    // windows on a source; beyond it, sharing their sums pays
constexpr int64_t kMostRolledFloats = 128;  // lanes; more need several passes over a row in memory
constexpr int64_t kLeastSlidTaps = 5;       // fewer are loaded one by one, which needs no shifts
constexpr int64_t kQuadPlanes = 4, kLeastQuadPeriods = 8;  // either keeps a quad of folds busy
constexpr double kLeastScannedVectors = 2;  // of lanes, which a scan covers with little waste

struct Shape : Block {
  int64_t width, taps = 0;  // the most sources of a result
  double mean_taps = 0, overlap = 0, permute_cost = 0, fold_cost = 0, cascade_cost = 0;
  bool is_flat = false;  // whether the results form one row

  explicit Shape(const Block& block) : Block(block), width(width_of(block)) {
    const Windows& w = along;
    if (!w.spans) return;
    for (const Span* span = w.spans; span < w.spans + w.results; ++span) {
      taps = max(taps, span->count);
      mean_taps += static_cast<double>(span->count) / w.results;
    }
    overlap = mean_taps * w.results / max(w.sources, 1);
    is_flat = w.dst_pitch == lanes;

    const double vectors = static_cast<double>(lanes) / width;  // of a source
    permute_cost = taps > kLongestChain ? kImpossible : Permuting(block).cost();

    const bool by_quads =
        lanes == 1 && (planes.count >= kQuadPlanes || w.results >= kLeastQuadPeriods * w.period);
    fold_cost =
        (by_quads ? kQuadFoldCost : kLoneFoldCost + kFoldedLaneCost * lanes) + mean_taps * vectors;
    if (lanes >= width || (w.weights && w.results > 1) || w.map || w.step * w.src_pitch != lanes)
      fold_cost = kImpossible;

    const int64_t picked = w.grid.stride > 1 ? w.sources : 0;
    const int64_t cells = starts_of(w) + w.grid.window * w.grid.dilation;
    cascade_cost = (kCascadeCost * cells + picked) * vectors / w.results;
    if (!w.grid.window || !is_flat || vectors >= kLeastScannedVectors || taps <= kMostOverlap + 1)
      cascade_cost = kImpossible;
  }
};

bool has_no_spans(const Shape& s) { return !s.along.spans; }

bool weighs(const Shape& s) { return s.plane_weights >= 0; }

bool halves(const Shape& s) { return can_halve(s); }

// Of these blocks, only those that are halved in integers come first, and they use no offset.
bool centres(const Shape& s) { return s.scaling.centres; }

bool rolls(const Shape& s) {
  const auto fits = [](const Windows& w) {
    return w.grid.window == 3 && w.grid.stride * w.grid.dilation == 1 && !w.map;
  };
  const bool streams = s.src.buffer == kOperand && size_of(s.src_type) >= 4;
  return s.outer_axes == 1 && fits(s.outer[0]) && fits(s.along) && s.lanes >= s.width &&
         (!streams || s.lanes <= kMostRolledFloats);
}

bool is_fused(const Shape& s) { return s.outer_axes > 0; }

bool slides(const Shape& s) {
  const Windows& w = s.along;
  return w.grid.stride == 1 && w.grid.window >= kLeastSlidTaps && !w.map && s.is_flat &&
         w.src_pitch == s.lanes && can_slide(w.grid.window, w.grid.dilation * s.lanes, s.width) &&
         min(w.sources, w.results) * s.lanes >= kLeastSlidVectors * s.width;
}

// It reads each window by itself, so many that overlap are left to the scan.
bool folds(const Shape& s) {
  return s.fold_cost < s.permute_cost && s.fold_cost <= s.cascade_cost &&
         s.overlap < kMostOverlap * s.width;
}

bool cascades(const Shape& s) {
  if (s.lanes < s.width) return s.cascade_cost < s.permute_cost;
  return s.cascade_cost < 2 * s.mean_taps && s.overlap > kMostOverlap;
}

bool permutes(const Shape& s) { return s.lanes < s.width && s.is_flat && s.taps <= kLongestChain; }

bool permutes_lines(const Shape& s) { return permutes(s) && has_short_lines(s); }

bool gathers(const Shape& s) {
  return s.taps <= (s.lanes < kStreamLanes ? kLongestChain : kMostStreams) &&
         (s.taps <= kMostOverlap + 1 || s.overlap <= kMostOverlap / 2);
}

bool always(const Shape&) { return true; }

constexpr struct {
  const char* name;
  bool (*suits)(const Shape&);
  Planner* plan;
} kKernels[] = {
    {"overlap", has_no_spans, plan_overlap},
    {"weighted scan", weighs, plan_scan},
    {"halve", halves, plan_halve},
    {"gather", centres, plan_gather},
    {"roll", rolls, plan_roll},
    {"lines", permutes_lines, plan_lines},
    {"gather", is_fused, plan_gather},
    {"slide", slides, plan_slide},
    {"fold", folds, plan_fold},
    {"cascade", cascades, plan_cascade},
    {"permute", permutes, plan_permute},
    {"gather", gathers, plan_gather},
    {"scan", always, plan_scan},
};

}  // namespace

void plan_block(const Block& block, Program& program) {
  const Shape shape(block);
  for (const auto& kernel : kKernels) {
    if (!kernel.suits(shape)) continue;
    program.note(kernel.name);
    return kernel.plan(block, program);
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA

namespace jaxpool::cpu {
extern const InstructionSet JAXPOOL_KERNELS{JAXPOOL_NAME,
                                            JAXPOOL_VECTOR_BYTES,
                                            JAXPOOL_ISA::plan_block,
                                            JAXPOOL_ISA::plan_weigh,
                                            JAXPOOL_ISA::read_element,
                                            JAXPOOL_ISA::write_element};
}
