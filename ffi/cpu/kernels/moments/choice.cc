// Chooses among the kernels for local moments, and holds the two that pool nothing.

#include "cpu/kernels/moments/sums.h"

namespace jaxpool::cpu::JAXPOOL_ISA {
namespace {

template <class S>
void write_row_ends(const void* arguments, Buffers buffers) {
  const RowEnds e = *static_cast<const RowEnds*>(arguments);
  for (int64_t a = 0; a < e.array_count; ++a) {
    for (int64_t r = 0; r < e.rows.count; ++r) {
      S* const row = at<S>(buffers, e.arrays[a]) + e.rows.dst[r];
      for (int64_t i = 0; i < e.count; ++i)
        row[e.to[i]] = e.from[i] == RowEnds::kNoSource ? 0 : row[e.from[i]];
    }
  }
}

template <class S, int N, int kProducts>
void add_gradient_terms(const void* arguments, Buffers buffers) {
  using V = Reg<S, N>;
  const GradientTerms t = *static_cast<const GradientTerms*>(arguments);
  for (int64_t r = 0; r < t.row_count; ++r) {
    S* const dst = at<S>(buffers, t.dst) + t.dst_rows[r];
    const S *const base = at<S>(buffers, t.base) + t.change_rows[r], *values[2], *changes[2];
    each<kProducts>([&](int k) JAXPOOL_LAMBDA {
      values[k] = at<S>(buffers, t.products[k].value) + t.value_rows[r];
      changes[k] = at<S>(buffers, t.products[k].change) + t.change_rows[r];
    });
    for (int64_t i = 0;; i = min(i + N, t.lanes - N)) {
      V sum = t.has_base ? load<N>(base + i) : V{};
      each<kProducts>([&](int k) JAXPOOL_LAMBDA {
        const V change = load<N>(changes[k] + i);
        sum += (change != 0 ? load<N>(values[k] + i) * change : V{}) * S(t.products[k].factor);
      });
      store<N>(dst + i, sum * S(t.scale));
      if (i + N >= t.lanes) break;
    }
  }
}

template <class S>
Run unpooled_kernel(const MomentKernel& kernel) {
  if (kernel.kind == MomentKernel::kRowEnds) return write_row_ends<S>;
  const auto sized = [&](auto n) -> Run {
    return kernel.inputs == 0   ? add_gradient_terms<S, n, 0>
           : kernel.inputs == 1 ? add_gradient_terms<S, n, 1>
                                : add_gradient_terms<S, n, 2>;
  };
  return kernel.lanes >= kWidth<S> ? sized(Constant<kWidth<S>>{}) : sized(Constant<1>{});
}

}  // namespace

Run moment_kernel(const MomentKernel& kernel) {
  if (kernel.kind == MomentKernel::kDirect) return direct_moments(kernel);
  if (kernel.kind == MomentKernel::kScan) return scanned_moments(kernel);
  return kernel.dtype == DType::kF64 ? unpooled_kernel<double>(kernel)
                                     : unpooled_kernel<float>(kernel);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
