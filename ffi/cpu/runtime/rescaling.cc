#include "cpu/runtime/rescaling.h"

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/runtime/cache.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/job.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu {
namespace {

using Shape = std::vector<int64_t>;
using Numbers = std::vector<long double>;  // whose range holds any product of two float64

int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Numbers read(DType dtype, const void* data, const Shape& shape) {
  Numbers numbers(count_of(shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = instruction_set().read(dtype, data, i);
  return numbers;
}

void write(DType dtype, void* data, const Numbers& numbers, long double factor = 1) {
  for (size_t i = 0; i < numbers.size(); ++i)
    instruction_set().write(dtype, data, i, numbers[i] * factor);
}

Buffer written(DType dtype, const Numbers& numbers, long double factor) {
  Buffer buffer(numbers.size() * size_of(dtype));
  write(dtype, buffer.get(), numbers, factor);
  return buffer;
}

// Runs the call on this thread, and returns whether every number stayed in range.
bool run(const Call& call, const Addresses& arrays) {
  std::exception_ptr failure;
  bool left_range = false;
  const auto done = [&](std::exception_ptr error, bool left) {
    failure = error, left_range = left;
  };
  Job(schedules_for(make_problem(call)), arrays, 1, done).work(0);
  if (failure) std::rethrow_exception(failure);
  return !left_range;
}

// The call's plain sums of `terms`. They are made in `dtype`, enlarged by `factor`.
Numbers sums(Call call, DType dtype, const Numbers& terms, long double factor) {
  call.dtype = dtype, call.operand_factors_shape = call.result_factors_shape = {};
  const Buffer result(count_of(call.result_shape) * size_of(dtype));
  run(call, {written(dtype, terms, factor).get(), result.get()});
  Numbers found = read(dtype, result.get(), call.result_shape);
  for (long double& sum : found) sum /= factor;
  return found;
}

// Each window takes the largest of three scales at which its sum is finite. Whatever underflows at
// that scale is too small to count beside what overflowed at the next.
Numbers wide_sums(const Call& call, const Numbers& terms) {
  if (call.dtype != DType::kF64) return sums(call, DType::kF64, terms, 1);
  const long double step = std::ldexp(1.0L, DBL_MAX_EXP * 5 / 4);
  Numbers best = sums(call, DType::kF64, terms, 1 / step);
  for (const long double factor : {1.0L, step}) {
    const Numbers found = sums(call, DType::kF64, terms, factor);
    for (size_t i = 0; i < best.size(); ++i) best[i] = std::isfinite(found[i]) ? found[i] : best[i];
  }
  return best;
}

// The weights of a call's cells, and their totals over its windows.
struct Factors {
  Call of_totals;
  Numbers weights, totals;

  Factors(const Call& call, Addresses arrays) : of_totals(call) {
    of_totals.operand_shape = call.operand_factors_shape,
    of_totals.result_shape = call.result_factors_shape;
    if (std::exchange(of_totals.backward, false)) {
      std::swap(of_totals.operand_shape, of_totals.result_shape);
      std::swap(arrays[kOperandFactors], arrays[kResultFactors]);
    }
    weights = read(sum_type(call.dtype), arrays[kOperandFactors], of_totals.operand_shape);
    totals = read(sum_type(call.dtype), arrays[kResultFactors], of_totals.result_shape);
  }

  void replace_overflowed_totals(const Numbers& others) {
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] = std::isfinite(totals[i]) ? totals[i] : others[i];
  }
};

// Multiplies or divides by `factors`, whose shape has 1 where they are shared. Where one is 0, the
// number becomes `fill`.
void apply(Numbers& numbers, const Shape& shape, const Numbers& factors, const Shape& factors_shape,
           bool divides, long double fill) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    int64_t at = 0;
    for (int64_t d = shape.size() - 1, rest = i, pitch = 1; d >= 0; --d) {
      at += rest % factors_shape[d] * pitch;
      rest /= shape[d], pitch *= factors_shape[d];
    }
    const long double factor = factors[at];
    numbers[i] = factor == 0 ? fill : divides ? numbers[i] / factor : numbers[i] * factor;
  }
}

}  // namespace

const void* usual_factor_scale(DType dtype) {
  static constexpr double kOfDoubles = 0x1p256;  // each is a quarter of the way to the largest
  static constexpr float kOfFloats = 0x1p32;
  return dtype == DType::kF64 ? static_cast<const void*>(&kOfDoubles) : &kOfFloats;
}

bool pool_with_centred_weights(const Call& call, Addresses arrays) {
  Factors factors(call, arrays);
  int least = INT_MAX, most = -INT_MAX;  // exponents
  for (const long double weight : factors.weights) {
    if (!std::isnormal(weight)) continue;
    least = std::min(least, std::ilogb(weight)), most = std::max(most, std::ilogb(weight));
  }
  const DType dtype = sum_type(call.dtype);
  // Weights that lie this far apart might not fit at one scale.
  if (most >= least + int64_t{dtype == DType::kF64 ? DBL_MAX_EXP : FLT_MAX_EXP}) return false;
  const long double scale = std::ldexp(1.0L, -((least + most) >> 1));
  factors.replace_overflowed_totals(sums(factors.of_totals, dtype, factors.weights, scale));
  const Buffer weights = written(dtype, factors.weights, scale);
  const Buffer totals = written(dtype, factors.totals, scale), one = written(dtype, {1}, 1);
  arrays[kOperandFactors] = (call.backward ? totals : weights).get();
  arrays[kResultFactors] = (call.backward ? weights : totals).get();
  arrays[kFactorScale] = one.get();
  return run(call, arrays);
}

void pool_with_wide_exponents(const Call& call, const Addresses& arrays) {
  Factors factors(call, arrays);
  factors.replace_overflowed_totals(wide_sums(factors.of_totals, factors.weights));
  const bool backward = call.backward;
  const long double fill =
      backward ? 0 : instruction_set().read(sum_type(call.dtype), arrays[kFill], 0);
  Numbers numbers = read(call.dtype, arrays[kOperand], call.operand_shape);
  apply(numbers, call.operand_shape, backward ? factors.totals : factors.weights,
        call.operand_factors_shape, backward, 0);
  numbers = wide_sums(call, numbers);
  apply(numbers, call.result_shape, backward ? factors.weights : factors.totals,
        call.result_factors_shape, !backward, fill);
  write(call.dtype, const_cast<void*>(arrays[kResult]), numbers);
}

}  // namespace jaxpool::cpu
