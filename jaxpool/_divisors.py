"""Divides sums by their windows' divisors, in plain XLA operations.

The divisors are worked out from the windows' indices, since XLA folds a reduce_window of ones very
slowly.
"""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool import _adaptive_sums
from jaxpool._geometry import AdaptiveAxis, Axis, FixedAxis, Pooling, Size, ceil_div
from jaxpool._slicing import Indices, along, fits_table, indices


def shared_count(axis: Axis, count_include_pad: bool) -> Size | None:
    """The axis's factor of the divisor, if it is sure to be the same for all windows."""
    if isinstance(axis, AdaptiveAxis):
        return axis.size // axis.windows if axis.size % axis.windows == 0 else None
    return axis.window if axis.overhangs(count_include_pad) == (0, 0) else None


def _taps_outside(steps: Indices, overhang: Size, axis: FixedAxis) -> Indices:
    """Of the windows that lie `steps` inward of one that sticks out by `overhang`."""
    steps = steps.clip(max=ceil_div(overhang, axis.stride))  # or the product could overflow
    return ceil_div((overhang - steps * axis.stride).clip(min=0), axis.dilation)


def _counts(i: Indices, axis: Axis, count_include_pad: bool) -> Indices:
    if isinstance(axis, AdaptiveAxis):
        return _adaptive_sums.counts(i, axis)
    low, high = axis.overhangs(count_include_pad)
    outside = _taps_outside(i, low, axis) + _taps_outside(axis.windows - 1 - i, high, axis)
    return axis.window - outside


def _factors(sums: jax.Array, pooling: Pooling, shards: Mapping[int, jax.Array]) -> list[Any]:
    """Arrays whose product is each window's divisor."""
    table = np.full((1,) * sums.ndim, pooling.divisor or 1.0)
    factors: list[Any] = []
    for position, axis in pooling.items() if pooling.divisor is None else ():
        counts = shared_count(axis, pooling.count_include_pad)
        if counts is None:
            tabulated = axis.is_static and fits_table(axis.windows) and position not in shards
            i = np.arange(axis.windows) if tabulated else indices(axis.windows)
            if position in shards:
                i = i.reshape(-1, sums.shape[position])[shards[position]]
            counts = along(_counts(i, axis, pooling.count_include_pad), position, sums.ndim)
        if not isinstance(counts, int | np.ndarray):
            factors.append(jnp.array(counts, ndmin=sums.ndim))
        elif fits_table(table.size * np.size(counts)):
            table = table * counts
        else:
            factors.append(counts)
    return [factor.astype(sums.dtype) for factor in (table, *factors)]


def exact_quotient(sums: jax.Array, divisors: jax.Array) -> jax.Array:
    """XLA turns a division by a constant or a broadcast into a multiplication by the reciprocal.

    So this makes the divisor depend on the sum.
    """
    return sums / jnp.where(jnp.isnan(sums), sums, divisors)


def divide(
    sums: jax.Array, pooling: Pooling, *, exact: bool, shards: Mapping[int, jax.Array] | None = None
) -> jax.Array:
    """Turns sums into means.

    Args:
      exact: divides once, by the whole divisor. Otherwise XLA need not multiply the axes' out.
      shards: by position, which part of its axis `sums` holds, if not all of it.
    """
    if pooling.divisor == 1:
        return sums
    factors = _factors(sums, pooling, shards or {})
    if exact:
        return exact_quotient(sums, functools.reduce(jnp.multiply, factors))
    return functools.reduce(lambda y, factor: y * (1 / factor), factors, sums)
