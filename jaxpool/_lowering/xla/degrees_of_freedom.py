"""Corrects the spreads of local moments for `ddof`, in plain XLA operations."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core.geometry import Pooling
from jaxpool._lowering.xla.division import counts_by_axis


def _freedom(spread: jax.Array, pooling: Pooling) -> jax.Array:
    """Each window's effective number of taps, less 1. That number is sum(t)**2 / sum(t**2)."""
    squared = pooling
    for position, axis in pooling.tapered_axes().items():
        taps = tuple(tap * tap for tap in axis.taps or ())
        squared = squared.with_axis(position, dataclasses.replace(axis, taps=taps))
    found = jnp.zeros((1,) * spread.ndim, spread.dtype)
    for sums, squares in zip(*(counts_by_axis(spread, p) for p in (pooling, squared)), strict=True):
        xp: Any = np if isinstance(sums, int | float | np.ndarray) else jnp
        sums, squares = (xp.array(a, ndmin=spread.ndim) * 1.0 for a in (sums, squares))
        own = sums / squares * sums - 1
        # Rounding must not give any freedom to a lone tap.
        own = xp.where(own > 8 * np.finfo(own.dtype).eps, own, 0).astype(spread.dtype)
        found = found + own + found * own
    return found


def corrected(spreads: Sequence[jax.Array], pooling: Pooling, ddof: int) -> list[jax.Array]:
    freedom = _freedom(spreads[0], pooling)
    left = freedom - (ddof - 1)
    # Multiplying by a NaN would carry it into the gradients of the other windows.
    factors = (freedom + 1) / jnp.where(left > 0, left, 1)
    return [jnp.where(left > 0, spread * factors, np.nan) for spread in spreads]
