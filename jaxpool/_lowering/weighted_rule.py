"""Lowers the primitives of weighted means.

The usual arithmetic multiplies, sums and divides in one floating-point type. That fails for very
large or very small weights, whose scale should not matter. So where a number leaves the type's
range, the program starts again with unbounded exponents. The CPU's handler does that by itself.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core.dtypes import widen
from jaxpool._core.floats import Unbounded, exact_quotient
from jaxpool._core.geometry import Pooling
from jaxpool._lowering import custom_call
from jaxpool._lowering.rewrites import borders, shards
from jaxpool._lowering.rule import Lowering, lower_function
from jaxpool._native import handlers
from jaxpool._primitives import plain

_MOST_TERMS = 2.0**32  # of one sum, for which the range must leave room


def _weighted(cells: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.where(weights != 0, cells, 0) * weights


def _in_range(
    backward: bool, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array, **params: Any
) -> jax.Array:
    """The primitive, as a sum pool between elementwise operations."""
    has_mean = totals != 0
    divisors = jnp.where(has_mean, totals, 1)
    if backward:
        shares = jnp.where(has_mean, widen(x), 0) / divisors
        return _weighted(plain.backward_p.bind(shares, **params), w).astype(x.dtype)
    sums = plain.forward_p.bind(_weighted(widen(x), w), **params)
    means = exact_quotient(jnp.where(has_mean, sums, 0), divisors)
    return jnp.where(has_mean, means, fill).astype(x.dtype)


def _unbounded(
    backward: bool, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array, **params: Any
) -> jax.Array:
    """The same, for any finite numbers. It takes three poolings for each sum."""

    def product(a: Unbounded, b: Unbounded) -> Unbounded:
        return Unbounded(_weighted(a.fraction, b.fraction), a.exponent + b.exponent)

    def over_totals(a: Unbounded) -> Unbounded:
        fraction = exact_quotient(a.fraction, divisors.fraction)
        return Unbounded(jnp.where(has_mean, fraction, 0), a.exponent - divisors.exponent)

    cells, weights = Unbounded.of(widen(x)), Unbounded.of(w)
    pooling, implementation = params["pooling"], params["implementation"]
    divisors = weights.sums(lambda a: plain.pool(a, pooling, implementation))
    has_mean = (totals != 0) & (divisors.fraction != 0)
    if backward:
        sums = over_totals(cells)
        if not pooling.is_global:  # or else each sum has one term
            sums = sums.sums(functools.partial(plain.backward_p.bind, **params))
        return product(sums, weights).rounded().astype(x.dtype)
    sums = product(cells, weights).sums(functools.partial(plain.forward_p.bind, **params))
    return jnp.where(has_mean, over_totals(sums).rounded(), fill).astype(x.dtype)


def _weight_scale(dtype: np.dtype) -> float:
    """Weights from `exp` reach down to the least number, but seldom up to the largest.

    Times this power of two, their products stay in range, and need no second start.
    """
    return 2.0 ** (np.finfo(dtype).maxexp // 4)


def _leaves_range(backward: bool, x: jax.Array, w: jax.Array, totals: jax.Array) -> jax.Array:
    """Whether `_in_range` might overflow or underflow. The kernels ask the processor instead."""
    info = np.finfo(w.dtype)
    x, factors, most = widen(x), totals if backward else w, float(info.max) / _MOST_TERMS
    terms = abs(x / jnp.where(totals != 0, totals, 1) if backward else x * w)
    outside = (terms < info.smallest_normal) | (terms > most)
    are_small = (abs(totals) <= most).all() & (abs(w) <= most).all()
    return (outside & (x != 0) & jnp.isfinite(x) & (factors != 0)).any() | ~are_small


def _fits_custom_call(ctx: Any, pooling: Pooling) -> bool:
    """XLA cannot partition it, and exported programs never hold it."""
    x, w, totals, _ = ctx.avals_in
    return (
        shards.is_never_partitioned(ctx)
        and x.ndim > 0
        and borders.fits_custom_call(pooling)
        and pooling.result_shape(w.shape, backward=False) == totals.shape
    )


def _in_range_or_unbounded(
    backward: bool, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array, **params: Any
) -> jax.Array:
    # The selection keeps XLA from applying the scale to another factor.
    high_w, high_totals = (jnp.where(a != 0, a * _weight_scale(w.dtype), 0) for a in (w, totals))
    return jax.lax.cond(
        _leaves_range(backward, x, high_w, high_totals),
        lambda: _unbounded(backward, x, w, totals, fill, **params),
        lambda: _in_range(backward, x, high_w, high_totals, fill, **params),
    )


def lower(
    backward: bool, platform: str | None, ctx: Any, *operands: Any, is_mask: bool, **params: Any
) -> Any:
    pooling, asked = params["pooling"], params["implementation"]
    if (
        platform == "cpu"
        and _fits_custom_call(ctx, pooling)
        and Lowering(plain.pool, backward, "cpu").choose(ctx, pooling, asked) == "ffi"
    ):
        target = handlers.WEIGHTED_BACKWARD_TARGET if backward else handlers.WEIGHTED_FORWARD_TARGET
        return jax.ffi.ffi_lowering(target)(ctx, *operands, **custom_call.attributes(pooling))
    is_broadcast = backward and pooling.is_global
    f = _in_range if is_mask else _unbounded if is_broadcast else _in_range_or_unbounded
    return lower_function(ctx, functools.partial(f, backward, **params), *operands)
