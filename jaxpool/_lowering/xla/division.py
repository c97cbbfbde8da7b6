"""Divides sums by their windows' divisors, in plain XLA operations.

The divisors are worked out from the windows' indices, since XLA folds a reduce_window of ones very
slowly.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core import tap_sums
from jaxpool._core.dtypes import BYTE_DTYPES, result_dtype, widen
from jaxpool._core.floats import exact_quotient
from jaxpool._core.geometry import AdaptiveAxis, Axis, Pooling, Size
from jaxpool._core.slicing import Indices, along, fits_table, indices, window_indices
from jaxpool._lowering.xla import adaptive_sums

# Inside a shard_map, the index of this device's shard along each sharded pooled axis, by position.
Shards = Mapping[int, jax.Array] | None


def shared_count(axis: Axis, count_include_pad: bool) -> Size | None:
    """The axis's factor of the divisor, if it is sure to be the same for all windows."""
    if isinstance(axis, AdaptiveAxis):
        if axis.by_area:
            return axis.lengths[0]
        return axis.size // axis.windows if axis.size % axis.windows == 0 else None
    if axis.overhangs(count_include_pad) != (0, 0):
        return None
    return math.fsum(axis.taps) if axis.taps else axis.window


def _counts(i: Indices, axis: Axis, count_include_pad: bool, dtype: np.dtype) -> Any:
    if isinstance(axis, AdaptiveAxis):
        return adaptive_sums.counts(i, axis)
    first, end = axis.counted_taps(i, count_include_pad)
    if not axis.taps:
        return end - first
    return tap_sums.between(
        axis.taps, first, end, np.dtype(float) if isinstance(i, np.ndarray) else dtype
    )


def counts_by_axis(sums: jax.Array, pooling: Pooling, shards: Shards = None) -> Iterator[Any]:
    """Each axis's factor of the divisor: a size, or an array that broadcasts to `sums`."""
    for position, axis in pooling.items():
        counts = shared_count(axis, pooling.count_include_pad)
        if counts is None:
            shard = (shards or {}).get(position)
            if shard is None:
                i = window_indices(axis)
            else:
                i = indices(axis.windows).reshape(-1, sums.shape[position])[shard]
            counts = _counts(i, axis, pooling.count_include_pad, sums.dtype)
            counts = along(counts, position, sums.ndim)
        yield counts


def whole_divisors(sums: jax.Array, pooling: Pooling, shards: Shards) -> jax.Array:
    """Each window's tap count in the integer dtype of `sums`, wrapping around on overflow."""
    factors = (jnp.asarray(c).astype(sums.dtype) for c in counts_by_axis(sums, pooling, shards))
    return functools.reduce(jnp.multiply, factors, jnp.ones((), sums.dtype))


def _factors(sums: jax.Array, pooling: Pooling, shards: Shards) -> list[Any]:
    """Arrays whose product is each window's divisor."""
    table = np.full((1,) * sums.ndim, pooling.divisor or 1.0)
    factors: list[Any] = []
    for counts in counts_by_axis(sums, pooling, shards) if pooling.divisor is None else ():
        if not isinstance(counts, int | float | np.ndarray):
            factors.append(jnp.array(counts, ndmin=sums.ndim))
        elif fits_table(table.size * np.size(counts)):
            table = table * counts
        else:
            factors.append(counts)
    return [factor.astype(sums.dtype) for factor in (table, *factors)]


def divide(sums: jax.Array, pooling: Pooling, *, exact: bool, shards: Shards = None) -> jax.Array:
    """Turns sums into means.

    If `exact`, it divides once by the whole divisor. Otherwise it multiplies by the reciprocal of
    each factor in turn, so XLA need not form their product.
    """
    if pooling.divisor == 1:
        return sums
    factors = _factors(sums, pooling, shards)
    (table, *others) = factors
    # If every divisor is a power of two, multiplying by the reciprocal is exact too, and XLA fuses
    # that more readily.
    if exact and (others or (np.frexp(table)[0] != 0.5).any()):
        return exact_quotient(sums, functools.reduce(jnp.multiply, factors))
    return functools.reduce(lambda y, factor: y * (1 / factor), factors, sums)


def means_from_sums(
    sums: Callable[[jax.Array], jax.Array],
    x: jax.Array,
    pooling: Pooling,
    *,
    exact: bool,
    shards: Shards = None,
) -> jax.Array:
    """Takes `sums` of `x` in full precision, divides them, and rounds once to the result's dtype.

    8-bit numbers go to `sums` as they are, since their poolings give float32 anyway.
    """
    summed = sums(x if x.dtype in BYTE_DTYPES else widen(x))
    return divide(summed, pooling, exact=exact, shards=shards).astype(result_dtype(x.dtype))
