"""Pools 8-bit numbers where the kernels cannot. Rounding is exact at any window size."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxpool._core.dtypes import BYTE_DTYPES, MOST_EXACT_BYTES, widen
from jaxpool._core.geometry import Pooling, Rounding, is_static, joint_taps
from jaxpool._lowering.request import ArrayFunction, Request
from jaxpool._lowering.rewrites.symbolic import symbolic_axes
from jaxpool._lowering.xla import division, passes

_MOST_NATIVE_TAPS = 8192  # the most taps that the kernels round, as in ffi/problem.cc
_TIE_MARGIN = 0.01  # exceeds the error of a float32 mean of 8-bit numbers


def _has_at_most(taps: int, pooling: Pooling) -> bool:
    own = joint_taps(pooling.fixed_axes().values())
    return is_static(own) and own <= taps


def rounded_means(
    summed: Callable[[jax.Array], jax.Array],
    q: jax.Array,
    pooling: Pooling,
    rounding: Rounding,
    shards: division.Shards = None,
) -> jax.Array:
    """The means of the 8-bit array `q`, rounded exactly to its dtype.

    `summed` adds up the windows. It gives float32 sums, or for int32 input, sums modulo 2**32.

    The float32 mean decides the rounding unless it is within `_TIE_MARGIN` of a tie. Near a tie,
    the sign of 2 * sum - (2 * floor(mean) + 1) * divisor decides. That difference is small, so it
    is right in int32 even if both of its terms overflow.
    """
    axes = pooling.fixed_axes().values()
    counts_padding = any(a.overhangs(pooling.count_include_pad) != a.overhangs(False) for a in axes)
    # If padding counts toward the divisor, the zero point must be subtracted before summing.
    # Otherwise it is subtracted from the means, which saves a copy of the cells.
    before = rounding.zero_point if counts_padding else 0
    after = rounding.zero_point - before

    floats = summed(q.astype("float32") - before if before else q)
    if _has_at_most(MOST_EXACT_BYTES, pooling):
        sums = floats.astype("int32")
    else:
        sums = summed(q.astype("int32") - before)
    divisors = division.whole_divisors(sums, pooling, shards)
    means = division.divide(floats, pooling, exact=False, shards=shards)

    floor = jnp.floor(means)
    lower = floor.astype("int32")
    excess = 2 * sums - (2 * lower + 1) * divisors
    lower -= after
    tie_goes_up = lower >= 0 if rounding.ties_away else lower % 2 == 1
    exactly = (excess > 0) | ((excess == 0) & tie_goes_up)
    goes_up = jnp.where(abs(means - floor - 0.5) < _TIE_MARGIN, exactly, means - floor > 0.5)
    return (lower + goes_up.astype("int32") + rounding.zero_point).astype(q.dtype)


def pool_any_integers(request: Request, x: jax.Array, simpler: Pooling) -> jax.Array:
    """`request.pool`, but it also takes the int32 sums that `rounded_means` asks for."""
    return passes.sums(x, simpler) if x.dtype == "int32" else request.pool(x, simpler)


def rounded_from_sums(request: Request) -> ArrayFunction | None:
    pooling, in_kernels = request.pooling, request.uses_kernels and request.platform.takes_bytes
    if not pooling.rounding or (
        in_kernels and _has_at_most(_MOST_NATIVE_TAPS, pooling) and not symbolic_axes(pooling)
    ):
        return None
    summed = functools.partial(pool_any_integers, request, simpler=pooling.undivided())
    return functools.partial(rounded_means, summed, pooling=pooling, rounding=pooling.rounding)


def widened(request: Request) -> ArrayFunction | None:
    if request.operand.dtype not in BYTE_DTYPES or request.platform.takes_bytes:
        return None
    return lambda x: request.pool(widen(x), request.pooling)
