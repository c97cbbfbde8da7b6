"""The derivatives of local moments, as ordinary poolings between elementwise operations."""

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


def gradients(spread: ArrayFunction, at: Linearized, *, reads_of_means: bool) -> list[jax.Array]:
    """The transpose of `tangents`. `spread` is that of its `pool`."""
    found = []
    shared = [(g, spread(g)) for g in at.changes[-1:]] if len(at.inputs) == 2 else []
    for own in range(len(at.changes) // 2):
        of_mean, of_variance = at.changes[2 * own : 2 * own + 2]
        terms = [(own, 2 * of_variance, 2 * spread(of_variance))]
        terms += [(1 - own, *both) for both in shared]
        centred = (of_mean if reads_of_means else 0) - sum(
            _times(at.means[i], g) for i, g, _ in terms
        )
        found.append(
            spread(jnp.asarray(centred)) + sum(_times(at.inputs[i], g) for i, _, g in terms)
        )
    return found
