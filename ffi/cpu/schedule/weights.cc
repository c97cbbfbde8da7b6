#include "cpu/schedule/weights.h"

#include "cpu/weighing.h"

namespace jaxpool::cpu {

// The innermost axes that are contiguous in all three arrays become one row. The others are listed.
void plan_weights(const Plan& plan, const Step& step, const View& src, const View& dst,
                  const InstructionSet& isa, Program& program) {
  const bool is_prologue = step.role == Role::kPrologue;
  const int64_t factors = is_prologue ? kOperandFactors : kResultFactors;
  const bool are_totals = is_prologue == plan.problem.backward;
  const std::vector<int64_t>& pitches = plan.arrays[factors].pitches;
  Weighing w{src.place, dst.place, src.dtype, dst.dtype, factors, are_totals, 1, 1, nullptr, 0};
  int d = pitches.size() - 1;
  const auto continues = [&](int64_t factor_pitch) {
    const int64_t row = w.cells * w.lanes;
    return d >= 0 && (dst.extents[d] == 1 || (src.pitches[d] == row && dst.pitches[d] == row &&
                                              pitches[d] == factor_pitch));
  };
  while (continues(0)) w.lanes *= dst.extents[d--];
  while (continues(w.cells)) w.cells *= dst.extents[d--];
  std::vector<int> axes;
  while (d >= 0) axes.push_back(d--);
  const auto starts = [&](const std::vector<int64_t>& of) {
    return starts_of(axes, dst.extents, of);
  };
  const std::vector<int64_t> from = starts(src.pitches), to = starts(dst.pitches),
                             by = starts(pitches);
  std::vector<Weighing::RowStart> rows;
  for (size_t i = 0; i < to.size(); ++i) rows.push_back({from[i], to[i], by[i]});
  w.rows = rows.data(), w.row_count = rows.size();
  isa.weigh(w, program);
}

}  // namespace jaxpool::cpu
