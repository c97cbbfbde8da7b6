#include "cpu/runtime/handler.h"

#include "binding.h"
#include "cpu/plan/moments.h"
#include "cpu/runtime/cache.h"
#include "cpu/runtime/job.h"
#include "cpu/runtime/rescaling.h"
#include "cpu/weighing.h"

namespace jaxpool::cpu {
namespace {

struct Cpu {
  using Context = ffi::ThreadPool;
  using Value = ffi::ThreadPool;
  using Status = ffi::Future;

  static ffi::Future finish(ffi::Error error) {
    ffi::Promise promise;
    ffi::Future future(promise);
    error.success() ? promise.SetAvailable() : promise.SetError(std::move(error));
    return future;
  }

  static ffi::Future run(ffi::ThreadPool pool, Problem problem, const void* operand, void* result) {
    return start(pool, problem, {operand, result});
  }

  // `redo` is called if a number overflowed or underflowed.
  static ffi::Future start(ffi::ThreadPool pool, const Problem& problem, const Addresses& arrays,
                           std::function<void()> redo = {}) {
    for (int i = 0; i < (problem.moments ? problem.moments->results() : 1); ++i) {
      const void* const result = arrays[i ? result_buffer(*problem.moments, i) : kResult];
      advise_huge_pages(const_cast<void*>(result),
                        problem.result_elements() * size_of(problem.result_type()));
    }
    const auto promise = std::make_shared<ffi::Promise>();
    auto done = [promise, redo = std::move(redo)](std::exception_ptr error, bool left_range) {
      try {
        if (error) std::rethrow_exception(error);
        if (left_range && redo) redo();
        promise->SetAvailable();
      } catch (...) {
        promise->SetError(current_error());
      }
    };
    const auto job =
        std::make_shared<Job>(schedules_for(problem), arrays, pool.num_threads(), std::move(done));
    ffi::Future future(*promise);
    try {
      for (int64_t i = 1; i < job->threads(); ++i) pool.Schedule([job, i] { job->work(i); });
    } catch (const std::bad_alloc&) {
      // Helpers may already be writing, so the call must not end here. It goes on with fewer.
    }
    job->work(0);
    return future;
  }
};

template <bool kBackward>
ffi::Future handle_weighted(ffi::ThreadPool pool, ffi::AnyBuffer operand, ffi::AnyBuffer weights,
                            ffi::AnyBuffer totals, ffi::AnyBuffer fill,
                            ffi::Result<ffi::AnyBuffer> result, ffi::Dictionary attributes) {
  try {
    const ffi::AnyBuffer &operand_factors = kBackward ? totals : weights,
                         &result_factors = kBackward ? weights : totals;
    Call call = call_of(operand, *result, attributes, kBackward);
    call.operand_factors_shape = copy(operand_factors.dimensions());
    call.result_factors_shape = copy(result_factors.dimensions());
    const DType sums = sum_type(call.dtype);
    if (dtype_of(weights) != sums || dtype_of(totals) != sums || dtype_of(fill) != sums ||
        fill.element_count() != 1 || call.operand_factors_shape.empty()) {
      throw std::invalid_argument("the weights, totals or fill value have the wrong type");
    }
    Problem problem = make_problem(call);
    if (problem.result_elements() == 0) return Cpu::finish(ffi::Error::Success());
    Addresses arrays{operand.untyped_data(), result->untyped_data()};
    arrays[kOperandFactors] = operand_factors.untyped_data();
    arrays[kResultFactors] = result_factors.untyped_data();
    arrays[kFill] = fill.untyped_data(), arrays[kFactorScale] = usual_factor_scale(call.dtype);
    return Cpu::start(pool, problem, arrays, [arrays, call = std::move(call)] {
      if (!pool_with_centred_weights(call, arrays)) pool_with_wide_exponents(call, arrays);
    });
  } catch (...) {
    return Cpu::finish(current_error());
  }
}

template <bool kBackward>
ffi::Future handle_moments(ffi::ThreadPool pool, ffi::RemainingArgs operands,
                           ffi::RemainingRets results, ffi::Dictionary attributes) {
  try {
    const Moments moments = read_moments(kBackward, results.size(), XlaAttributes{attributes});
    if (operands.size() != static_cast<size_t>(moments.operands()) ||
        results.size() != static_cast<size_t>(moments.results()))
      throw std::invalid_argument("the numbers of operands and results do not match the inputs");
    const auto operand = [&](int i) { return *operands.get<ffi::AnyBuffer>(i); };
    const auto result = [&](int i) { return **results.get<ffi::AnyBuffer>(i); };
    const ffi::AnyBuffer sources = operand(moments.operands() - 1);
    Call call = call_of(sources, result(0), attributes, kBackward);
    call.moments = moments;
    const Problem problem = make_problem(call);
    Addresses arrays{};
    const auto place = [&](int64_t buffer, const ffi::AnyBuffer& array,
                           const ffi::AnyBuffer& like) {
      if (array.element_type() != like.element_type() || !(array.dimensions() == like.dimensions()))
        throw std::invalid_argument("the operands or the results differ in shape or dtype");
      arrays[buffer] = array.untyped_data();
    };
    for (int i = 0; i < moments.operands(); ++i)
      place(operand_buffer(i), operand(i), kBackward && i < moments.inputs ? result(0) : sources);
    for (int i = 0; i < moments.results(); ++i)
      place(result_buffer(moments, i), result(i), result(0));
    if (problem.result_elements() == 0) return Cpu::finish(ffi::Error::Success());
    return Cpu::start(pool, problem, arrays);
  } catch (...) {
    return Cpu::finish(current_error());
  }
}

auto bind_moments() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs();
}

auto bind_weighted() {
  using Any = ffi::AnyBuffer;
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .Arg<Any>()
      .Arg<Any>()
      .Arg<Any>()
      .Arg<Any>()
      .Ret<Any>()
      .Attrs();
}

}  // namespace
}  // namespace jaxpool::cpu

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuForward, (jaxpool::handle<jaxpool::cpu::Cpu, false>),
                              jaxpool::bind<jaxpool::cpu::Cpu>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuBackward, (jaxpool::handle<jaxpool::cpu::Cpu, true>),
                              jaxpool::bind<jaxpool::cpu::Cpu>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuWeightedForward, jaxpool::cpu::handle_weighted<false>,
                              jaxpool::cpu::bind_weighted());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuWeightedBackward, jaxpool::cpu::handle_weighted<true>,
                              jaxpool::cpu::bind_weighted());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuMomentsForward, jaxpool::cpu::handle_moments<false>,
                              jaxpool::cpu::bind_moments());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuMomentsBackward, jaxpool::cpu::handle_moments<true>,
                              jaxpool::cpu::bind_moments());
