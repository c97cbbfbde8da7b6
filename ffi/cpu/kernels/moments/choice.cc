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

template <class S, int N, bool kHasOther>
void add_gradient_terms(const void* arguments, Buffers buffers) {
  using V = Reg<S, N>;
  const GradientTerms t = *static_cast<const GradientTerms*>(arguments);
  const S own_factor = t.own_factor, other_factor = t.other_factor, scale = t.scale;
  for (int64_t r = 0; r < t.row_count; ++r) {
    S* const dst = at<S>(buffers, t.dst) + t.dst_rows[r];
    const auto with_base = [&](Place p) { return at<S>(buffers, p) + t.base_rows[r]; };
    const auto with_factors = [&](Place p) { return at<S>(buffers, p) + t.factor_rows[r]; };
    const S *const base = with_base(t.base), *const of_own = with_base(t.of_own),
                   *const of_other = with_base(t.of_other), *const own = with_factors(t.own),
                   *const other = with_factors(t.other);
    for (int64_t i = 0;; i = min(i + N, t.lanes - N)) {
      const auto product = [&](const S* factor, const S* of) JAXPOOL_LAMBDA {
        const V second = load<N>(of + i);
        return second != 0 ? load<N>(factor + i) * second : V{};
      };
      V sum = (t.has_base ? load<N>(base + i) : V{}) + product(own, of_own) * own_factor;
      if (kHasOther) sum += product(other, of_other) * other_factor;
      store<N>(dst + i, sum * scale);
      if (i + N >= t.lanes) break;
    }
  }
}

template <class S>
Run unpooled_kernel(const MomentKernel& kernel) {
  if (kernel.kind == MomentKernel::kRowEnds) return write_row_ends<S>;
  const auto sized = [&](auto n) -> Run {
    return kernel.inputs == 1 ? add_gradient_terms<S, n, false> : add_gradient_terms<S, n, true>;
  };
  return kernel.lanes >= kWidth<S> ? sized(Constant<kWidth<S>>{}) : sized(Constant<1>{});
}

}  // namespace

Run moment_kernel(const MomentKernel& kernel) {
  if (kernel.kind == MomentKernel::kDirect) return direct_moments(kernel);
  if (kernel.kind == MomentKernel::kScan || kernel.kind == MomentKernel::kScanPieces)
    return scanned_moments(kernel);
  return kernel.dtype == DType::kF64 ? unpooled_kernel<double>(kernel)
                                     : unpooled_kernel<float>(kernel);
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA
