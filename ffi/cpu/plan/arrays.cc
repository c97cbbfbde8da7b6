#include "cpu/plan/arrays.h"

#include "cpu/plan/moments.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu {
namespace {

template <class IsBroadcast>
Array array_of(const Problem& problem, DType dtype, bool follows_results,
               IsBroadcast is_broadcast) {
  Array array{dtype, follows_results, std::vector<int64_t>(problem.axes.size())};
  for (int64_t d = problem.axes.size(), pitch = 1; d-- > 0;) {
    const Axis& axis = problem.axes[d];
    if (is_broadcast(axis)) continue;
    array.pitches[d] = pitch;
    pitch *= follows_results ? problem.results(axis) : problem.sources(axis);
  }
  return array;
}

}  // namespace

std::vector<Array> arrays_of(const Problem& problem, DType result_type) {
  const auto never = [](const Axis&) { return false; };
  std::vector<Array> arrays(problem.weighted ? int64_t{kWeightedArrays}
                                             : int64_t{kFirstExtraArray});
  arrays[kOperand] = array_of(problem, problem.dtype, false, never);
  arrays[kResult] = array_of(problem, result_type, true, never);
  if (const auto& moments = problem.moments) {
    const Array operand = arrays[kOperand], result = arrays[kResult];
    arrays.resize(moments->operands() + moments->results());
    // Going backward, the inputs have the shape of the results.
    for (int i = 0; i < moments->operands(); ++i)
      arrays[operand_buffer(i)] = problem.backward && i < moments->inputs ? result : operand;
    for (int i = 0; i < moments->results(); ++i) arrays[result_buffer(*moments, i)] = result;
  }
  if (problem.weighted) {
    const DType sums = sum_type(problem.dtype);
    const auto where_shared = [](const Axis& axis) { return axis.shares_weights; };
    arrays[kOperandFactors] = array_of(problem, sums, false, where_shared);
    arrays[kResultFactors] = array_of(problem, sums, true, where_shared);
    arrays[kFill] = arrays[kFactorScale] =
        array_of(problem, sums, true, [](const Axis&) { return true; });
  }
  return arrays;
}

}  // namespace jaxpool::cpu
