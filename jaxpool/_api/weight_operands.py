"""Prepares the operands of a weighted mean. A mask is the case of boolean weights."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import BYTE_DTYPES, NATIVE_DTYPES, result_dtype, sum_dtype, widen
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._primitives import plain, weight_gradients, weighted


def _with_rank(x: jax.Array, rank: int) -> jax.Array:
    return jnp.expand_dims(x, range(rank - x.ndim))


def narrowed(weights: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Casts NumPy weights to `dtype`, first scaling them by a power of two if they would not fit.

    A common scale does not change a weighted mean. If the weights lie too far apart for any scale,
    they stay float64 where JAX allows it.
    """
    if weights.dtype.kind != "f" or weights.dtype.itemsize <= dtype.itemsize:
        return weights.astype(dtype)
    sizes, limits = abs(weights), np.finfo(dtype)
    counted = (sizes > 0) & (sizes < np.inf)
    least, most = sizes.min(initial=np.inf, where=counted), sizes.max(initial=0, where=counted)
    if limits.smallest_normal <= least and most <= limits.max:
        return weights.astype(dtype)
    # `lowest` is the least exponent shift that leaves every weight normal, and `highest` is the
    # greatest that leaves every weight finite.
    lowest, highest = limits.minexp + 1 - np.frexp(least)[1], limits.maxexp - 1 - np.frexp(most)[1]
    if lowest <= highest:
        return np.ldexp(weights, (lowest + highest) // 2).astype(dtype)
    if jax.config.jax_enable_x64:
        return weights.astype(np.float64)
    if most > limits.max:
        raise ValueError(
            f"weights range from {least:.3g} to {most:.3g}, which no scale brings into {dtype}. "
            "Set jax_enable_x64, or set the negligible ones to 0"
        )
    # The smallest weights must underflow, as in the tails of an exponential. Scale up to keep more
    # of them, but leave half the exponent range for the products with the inputs.
    return np.ldexp(weights, max(highest - limits.maxexp // 2, 0)).astype(dtype)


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
    dtype = result_dtype(x.dtype)
    if weights.dtype == "float64" and not is_mask:  # the sums need the weights' range
        x = x.astype("complex128" if jnp.iscomplexobj(x) else "float64")
    real = jnp.finfo(sum_dtype(x.dtype)).dtype
    w = weights.astype(bool) if is_mask else weight_gradients.finite_at_zeros(weights)
    # The weights are broadcast along the pooled axes only, so that channels can share their sums.
    w = _with_rank(w.astype(real), x.ndim)
    w *= jnp.ones(sums.result_shape(w.shape, backward=True), real)
    x, w = mesh_types.alike(x if x.dtype in NATIVE_DTYPES - BYTE_DTYPES else widen(x), w)
    totals = plain.pool(jax.lax.stop_gradient(w), sums, implementation)
    if min_count > 1:
        counts = totals
        if not is_mask or sums.tapered_axes():
            counts = plain.pool((w != 0).astype(real), sums.counting(), implementation)
        totals = jnp.where(counts >= min_count, totals, 0)

    def mean_of(cells: jax.Array, fill: jax.Array) -> jax.Array:
        scalar = jnp.zeros((), real) if fill.ndim else fill.astype(real)
        cells, _ = mesh_types.alike(cells, scalar)
        scalar = mesh_types.varying_like(scalar, cells)
        params = plain.forward_params(cells, sums, implementation)
        means = weighted.forward_p.bind(cells, w, totals, scalar, is_mask=is_mask, **params)
        if not fill.ndim:
            return means
        means, fill = mesh_types.alike(means, _with_rank(fill, x.ndim).astype(means.dtype))
        return jnp.where(mesh_types.sharded_like(totals, means) != 0, means, fill)

    # A complex product or division would carry an infinity over to the other part.
    if jnp.iscomplexobj(x):
        return jax.lax.complex(mean_of(x.real, fill.real), mean_of(x.imag, fill.imag)).astype(dtype)
    return mean_of(x, fill).astype(dtype)
