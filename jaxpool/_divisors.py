"""Divides sums by their windows' divisors, in plain XLA operations.

The divisors are worked out from the windows' indices, since XLA folds a reduce_window of ones very
slowly.
"""

import functools
import math
import operator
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
    if pooling.divisor is not None:
        return [np.asarray(pooling.divisor, sums.dtype)]
    shared = {p: shared_count(axis, pooling.count_include_pad) for p, axis in pooling.items()}
    varying = {p: axis for p, axis in pooling.items() if shared[p] is None}
    static = all(axis.is_static for axis in varying.values())
    tabulated = static and not shards and fits_table(math.prod(a.windows for a in varying.values()))
    table, factors = np.ones((1,) * sums.ndim), []
    for position, axis in pooling.items():
        counts = shared[position]
        if counts is None:
            i = np.arange(axis.windows) if tabulated else indices(axis.windows)
            if position in shards:
                i = i.reshape(-1, sums.shape[position])[shards[position]]
            counts = along(_counts(i, axis, pooling.count_include_pad), position, sums.ndim)
        if isinstance(counts, int | np.ndarray):
            table = table * counts
        else:
            factors.append(jnp.array(counts, ndmin=sums.ndim).astype(sums.dtype))
    return [table.astype(sums.dtype), *factors]


def divide(
    sums: jax.Array, pooling: Pooling, *, exact: bool, shards: Mapping[int, jax.Array] | None = None
) -> jax.Array:
    """Divides once, by the whole divisor.

    Args:
      exact: makes the divisor depend on `sums`. XLA turns a division by any constant or
        broadcast into a multiplication by the reciprocal.
      shards: by position, which part of its axis `sums` holds, if not all of it.
    """
    if pooling.divisor == 1:
        return sums
    divisors = functools.reduce(operator.mul, _factors(sums, pooling, shards or {}))
    return sums / (jnp.where(jnp.isnan(sums), sums, divisors) if exact else divisors)
