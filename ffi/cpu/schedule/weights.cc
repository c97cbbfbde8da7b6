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
  std::vector<Weighing::RowStart> rows{{0, 0, 0}};
  for (; d >= 0; --d) {
    for (int64_t i = 0, more = rows.size() * (dst.extents[d] - 1); i < more; ++i) {
      rows.push_back({rows[i].src + src.pitches[d], rows[i].dst + dst.pitches[d],
                      rows[i].factor + pitches[d]});
    }
  }
  w.rows = rows.data(), w.row_count = rows.size();
  isa.weigh(w, program);
}

}  // namespace jaxpool::cpu
