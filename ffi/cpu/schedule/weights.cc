#include "cpu/schedule/weights.h"

namespace jaxpool::cpu {

std::vector<int64_t> weight_pitches(const Problem& problem, int64_t buffer) {
  std::vector<int64_t> pitches(problem.axes.size());
  for (int64_t d = pitches.size(), pitch = problem.weighted; d-- > 0;) {
    const Axis& axis = problem.axes[d];
    if (axis.shares_weights) continue;
    pitches[d] = pitch;
    pitch *= buffer == kBefore ? problem.sources(axis) : problem.results(axis);
  }
  return pitches;
}

void plan_weights(const Problem& problem, const View& src, const View& dst,
                  const InstructionSet& isa, Program& program) {
  const int64_t buffer = src.place.buffer == kOperand ? kBefore : kAfter;
  const std::vector<int64_t> pitches = weight_pitches(problem, buffer);
  Weighing w{
      src.place, dst.place, src.dtype, dst.dtype, buffer, (buffer == kBefore) == problem.backward,
      1,         1,         nullptr,   0};
  int d = pitches.size() - 1;
  const auto continues = [&](int64_t weight_pitch) {
    const int64_t row = w.cells * w.lanes;
    return d >= 0 && (dst.extents[d] == 1 || (src.pitches[d] == row && dst.pitches[d] == row &&
                                              pitches[d] == weight_pitch));
  };
  while (continues(0)) w.lanes *= dst.extents[d--];
  while (continues(w.cells)) w.cells *= dst.extents[d--];
  std::vector<Weighing::Row> rows{{0, 0, 0}};
  for (; d >= 0; --d) {
    for (int64_t i = 0, more = rows.size() * (dst.extents[d] - 1); i < more; ++i) {
      rows.push_back({rows[i].src + src.pitches[d], rows[i].dst + dst.pitches[d],
                      rows[i].weight + pitches[d]});
    }
  }
  w.rows = rows.data(), w.row_count = rows.size();
  isa.weigh(w, program);
}

}  // namespace jaxpool::cpu
