// Short tapered windows, where one plane is too little work for the other kernels for taps: its
// rows are short, or its lanes narrow. This has no loop of its own. It lists each result's sources
// with their weights, for permute and the gather, which work on several planes at once.

#include "cpu/kernels/many_lanes/tapered.h"
#include "cpu/kernels/support/descriptor.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

void plan_listed_taps(const Block& block, Program& program) {
  const Windows& w = block.along;
  List<Span> spans(program, w.results);
  List<int64_t> map(program);
  List<double> weights(program);
  for (int64_t i = 0; i < w.results; ++i) {
    const int64_t first = map.size();
    for (TapReader reader(w, i); !reader.is_done();) {
      const Tap tap = reader.take();
      map.add(tap.offset), weights.add(tap.weight);
    }
    spans.add({first, map.size() - first, w.spans[i].factor});
  }
  Block listed = block;
  Windows& list = listed.along;
  list.spans = spans.begin(), list.map = map.begin(), list.weights = weights.begin();
  list.sources = map.size(), list.step = list.classes = 1, list.grid = {}, list.phases = nullptr;
  plan_block(listed, program);
}

constexpr int64_t kMostTaps = 7;
// These count vectors. The first bounds lanes that fill one, and the second a row of fewer lanes.
constexpr int64_t kMostLaneVectors = 4, kMostRowVectors = 8;
constexpr int64_t kLeastPlanes = 4;  // the gather sums this many side by side

bool suits(const Profile& p) {
  if (!p.along.phases || most_phase_taps(p.along) > kMostTaps) return false;
  if (p.lanes < p.width) return p.along.results * p.lanes <= kMostRowVectors * p.width;
  return p.lanes <= kMostLaneVectors * p.width && p.planes.count >= kLeastPlanes;
}

}  // namespace

extern const Kernel kListedTaps{"listed taps", suits, plan_listed_taps};

}  // namespace jaxpool::cpu::JAXPOOL_ISA
