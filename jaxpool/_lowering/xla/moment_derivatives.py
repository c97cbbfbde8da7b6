"""The derivatives of local moments, as ordinary poolings between elementwise operations."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxpool._core.moments import Linearized
from jaxpool._lowering.request import ArrayFunction


def _times(value: jax.Array, change: jax.Array) -> jax.Array:
    """The product, in which a change of 0 hides a value that is not finite."""
    return jnp.where(jnp.isfinite(value) | (change != 0), value, 0) * change


def tangents(pool: ArrayFunction, at: Linearized) -> list[jax.Array]:
    """The tangents of the moments that `changed_by` lists."""
    found, of_covariance = [], []
    for own, change in enumerate(at.changes):
        of_mean = pool(change)
        of_spreads = [
            pool(_times(x, change)) - _times(mean, of_mean)
            for x, mean in zip(at.inputs, at.means, strict=True)
        ]
        found += [of_mean, 2 * of_spreads.pop(own)]
        of_covariance += of_spreads
    return [*found, sum(of_covariance[1:], of_covariance[0])] if of_covariance else found


def gradients(spread: ArrayFunction, at: Linearized, are_zero: Sequence[bool]) -> list[jax.Array]:
    """The transpose of `tangents`. `spread` is that of its `pool`.

    The changes that `are_zero` marks count as 0, whatever they hold.
    """
    spread_of = functools.cache(lambda c: spread(at.changes[c]))
    found = []
    for own in range(len(at.changes) // 2):
        # For each spread of this input: its place among the changes, its other input, its factor.
        terms = [(2 * own + 1, own, 2), (-1, 1 - own, 1)][: len(at.inputs)]
        terms = [term for term in terms if not are_zero[term[0]]]
        centred = jnp.zeros_like(at.means[0]) if are_zero[2 * own] else at.changes[2 * own]
        centred -= sum(k * _times(at.means[i], at.changes[c]) for c, i, k in terms)
        found.append(
            spread(centred) + sum(k * _times(at.inputs[i], spread_of(c)) for c, i, k in terms)
        )
    return found
