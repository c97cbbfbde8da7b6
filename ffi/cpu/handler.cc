#include "cpu/handler.h"

#include "binding.h"
#include "cpu/cache.h"
#include "cpu/job.h"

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
    advise_huge_pages(result, problem.result_elements() * size_of(problem.dtype));
    const auto promise = std::make_shared<ffi::Promise>();
    const auto done = [promise](std::exception_ptr error) {
      try {
        error ? std::rethrow_exception(error) : promise->SetAvailable();
      } catch (...) {
        promise->SetError(current_error());
      }
    };
    const auto job =
        std::make_shared<Job>(schedules_for(problem), operand, result, pool.num_threads(), done);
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

}  // namespace
}  // namespace jaxpool::cpu

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuForward, (jaxpool::handle<jaxpool::cpu::Cpu, false>),
                              jaxpool::bind<jaxpool::cpu::Cpu>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxpoolCpuBackward, (jaxpool::handle<jaxpool::cpu::Cpu, true>),
                              jaxpool::bind<jaxpool::cpu::Cpu>());
