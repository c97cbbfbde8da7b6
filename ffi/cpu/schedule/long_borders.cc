#include "cpu/schedule/long_borders.h"

namespace jaxpool::cpu {

// An interior that is a smaller share of its tile does not repay kernel calls of its own.
constexpr double kLeastInterior = 0.75;

void plan_long_borders(const Plan& plan, std::vector<AxisMap> maps, const Step& step,
                       const View& src, const View& dst, const InstructionSet& isa,
                       Program& program) {
  const Problem& problem = plan.problem;
  const int d = step.begin;
  const Borders borders{problem.axes[d]};
  const Range all = maps[d].results(), interior = maps[d].interior();
  const int64_t first_source = maps[d].sources().begin;
  const int64_t lanes = dst.pitches[d], least = ceil_div(plan.width, lanes);  // to fill a vector
  int64_t begin =
      interior.begin > all.begin ? std::max(interior.begin, all.begin + least) : all.begin;
  int64_t end = interior.end < all.end ? std::min(interior.end, all.end - least) : all.end;
  if (end - begin < kLeastInterior * all.size()) begin = end = all.end;

  const auto pool = [&](const Axis& axis, Range results, const View& to, Pass pass) {
    const Range sources = (maps[d] = AxisMap(problem, axis, results)).sources();
    const View from = src.part(d, sources.begin - first_source, sources.size());
    plan_step(plan, maps, step, from, to, isa, program, pass);
  };
  // The kernels for taps follow a map at no cost.
  if (borders.axis.taper && !maps[d].adds_borders_to_cells())
    return pool(borders.axis, all, dst, Pass::kOnly);
  // With few lanes, one pass over listed sources beats two passes, while the lists fit a chain.
  const bool lists =
      !borders.axis.taper && least > 1 &&
      std::max({borders.axis.window, 2 * borders.low, 2 * borders.high}) <= kLongestChain;
  // In the gradient of an "edge", only the two end cells differ from those of zero padding.
  if (problem.backward && !lists && !borders.axis.taper && borders.axis.mode == Mode::kEdge) {
    Axis zeros = borders.axis;
    zeros.mode = Mode::kPlain;
    pool(zeros, all, dst, Pass::kOnly);
    for (const int64_t cell : {all.begin, all.end - 1}) {
      if (cell < interior.begin || cell >= interior.end)
        pool(borders.axis, {cell, cell + 1}, dst.part(d, cell - all.begin, 1), Pass::kOnly);
    }
    return;
  }
  for (const Range part : {Range{all.begin, begin}, Range{begin, end}, Range{end, all.end}}) {
    if (!part.size()) continue;
    const View to = dst.part(d, part.begin - all.begin, part.size());
    const AxisMap map(problem, borders.axis, part);
    if (!map.adds_borders_to_cells() || lists) {
      pool(borders.axis, part, to, Pass::kOnly);
      continue;
    }
    std::vector<Range> stretches;
    std::vector<int64_t> extents = to.extents;
    extents[d] = 0;
    for (const Range positions : borders.positions_of(part)) {
      extents[d] += positions.size();
      const bool joins = !stretches.empty() && stretches.back().end == positions.begin;
      if (joins) stretches.back().end = positions.end;
      if (!joins && positions.size()) stretches.push_back(positions);
    }
    const View at_positions = in_buffer(plan.steps.size() - 1, extents, plan, program);
    int64_t done = 0;
    for (const Range positions : stretches) {
      pool(borders.written_out(), positions, at_positions.part(d, done, positions.size()),
           Pass::kToPositions);
      done += positions.size();
    }
    maps[d] = map;
    plan_step(plan, maps, step, at_positions, to, isa, program, Pass::kToCells);
  }
}

}  // namespace jaxpool::cpu
