// Weighted means in which a product, a total or a quotient leaves the range of its type.
#pragma once

#include "cpu/runtime/worker.h"

namespace jaxpool::cpu {

// The kFactorScale of the first try. Weights from `exp` reach down to the least number, but seldom
// up to the largest, so enlarging them keeps their products in range. The XLA lowering does the
// same, in jaxpool/_lowering/xla/weighted_means.py.
const void* usual_factor_scale(DType dtype);

// The second try, with the weights scaled to lie about 1. It takes the same kernels, so the scale
// changes no bit of a result. Returns whether every number stayed in range.
bool pool_with_centred_weights(const Call& call, Addresses arrays);

// The last try, which serves any mix of magnitudes, slowly.
void pool_with_wide_exponents(const Call& call, const Addresses& arrays);

}  // namespace jaxpool::cpu
