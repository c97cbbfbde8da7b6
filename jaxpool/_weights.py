"""Prepares the operands of a weighted mean. A mask is the case of boolean weights."""

import functools

import jax
import jax.numpy as jnp

from jaxpool import _primitives, _sharding, _weighted_primitives
from jaxpool._arguments import Implementation
from jaxpool._dtypes import BYTE_DTYPES, NATIVE_DTYPES, result_dtype, sum_dtype, widen
from jaxpool._geometry import Pooling


def _with_rank(x: jax.Array, rank: int) -> jax.Array:
    return jnp.expand_dims(x, range(rank - x.ndim))


def _alike(x: jax.Array, other: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both, with one sharding. `other` broadcasts to `x`, which also varies wherever it does."""
    spread = x * jnp.ones_like(other, x.dtype)
    x = x if jax.typeof(spread) == jax.typeof(x) else spread
    return x, _sharding.sharded_like(other, x)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=jax.Inline.JAX_EARLY)
def weighted_means(
    x: jax.Array,
    weights: jax.Array,
    fill: jax.Array,
    sums: Pooling,
    is_mask: bool,
    min_count: int,
    implementation: Implementation,
) -> jax.Array:
    dtype, real = result_dtype(x.dtype), jnp.finfo(sum_dtype(x.dtype)).dtype
    # The weights are broadcast along the pooled axes only, so that channels can share their sums.
    w = _with_rank(weights.astype(bool if is_mask else real), x.ndim).astype(real)
    w *= jnp.ones(sums.result_shape(w.shape, backward=True), real)
    x, w = _alike(x if x.dtype in NATIVE_DTYPES - BYTE_DTYPES else widen(x), w)
    totals = _primitives.pool(w, sums, implementation)
    if min_count > 1:
        counts = (
            totals if is_mask else _primitives.pool((w != 0).astype(real), sums, implementation)
        )
        totals = jnp.where(counts >= min_count, totals, 0)

    def mean_of(cells: jax.Array, fill: jax.Array) -> jax.Array:
        scalar = jnp.zeros((), real) if fill.ndim else fill.astype(real)
        cells, _ = _alike(cells, scalar)
        scalar *= jax.lax.full_like(cells, 1, real, shape=())  # varies as they do
        params = _primitives.forward_params(cells, sums, implementation)
        means = _weighted_primitives.forward_p.bind(cells, w, totals, scalar, **params)
        if not fill.ndim:
            return means
        means, fill = _alike(means, _with_rank(fill, x.ndim).astype(means.dtype))
        return jnp.where(_sharding.sharded_like(totals, means) != 0, means, fill)

    # A complex product or division would carry an infinity over to the other part.
    if jnp.iscomplexobj(x):
        return jax.lax.complex(mean_of(x.real, fill.real), mean_of(x.imag, fill.imag))
    return mean_of(x, fill).astype(dtype)
