"""Corrects the spreads of local moments for `ddof`, in plain XLA operations."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core.geometry import Pooling
from jaxpool._lowering.xla.division import counts_by_axis


def _effective_taps(spread: jax.Array, pooling: Pooling) -> tuple[jax.Array, jax.Array]:
    """Each window's sum(t)**2 / sum(t**2), as a whole number and a rest.

    Apart, the two lose nothing in float32 when `ddof` cancels the first.
    """
    squared = pooling
    for position, axis in pooling.tapered_axes().items():
        taps = tuple(tap * tap for tap in axis.taps or ())
        squared = squared.with_axis(position, dataclasses.replace(axis, taps=taps))
    whole = jnp.ones((1,) * spread.ndim, spread.dtype)
    rest = jnp.zeros_like(whole)
    for sums, squares in zip(*(counts_by_axis(spread, p) for p in (pooling, squared)), strict=True):
        xp: Any = np if isinstance(sums, int | float | np.ndarray) else jnp
        sums, squares = (xp.array(a, ndmin=spread.ndim) * 1.0 for a in (sums, squares))
        own = sums / squares * sums
        # A rest that is only rounding is dropped, as `correction_of` drops it in the CPU kernels.
        n = xp.rint(own)
        r = xp.where(abs(own - n) > 16 * np.finfo(own.dtype).eps * own, own - n, 0)
        n, r = n.astype(spread.dtype), r.astype(spread.dtype)
        whole, rest = whole * n, whole * r + rest * (n + r)
    return whole, rest


def corrected(spreads: Sequence[jax.Array], pooling: Pooling, ddof: int) -> list[jax.Array]:
    whole, rest = _effective_taps(spreads[0], pooling)
    # The barrier keeps XLA from adding the rest before it subtracts.
    left = jax.lax.optimization_barrier(whole - ddof) + rest
    # Multiplying by a NaN would carry it into the gradients of the other windows.
    factors = (whole + rest) / jnp.where(left > 0, left, 1)
    return [jnp.where(left > 0, spread * factors, np.nan) for spread in spreads]
