#include "cpu/plan/arrays.h"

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
