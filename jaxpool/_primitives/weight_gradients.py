"""The derivatives of weighted means with respect to their weights."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import widen
from jaxpool._core.floats import Unbounded, power_of_two, toward_one
from jaxpool._primitives import plain

# The identity, whose transpose turns infinities and NaNs into zeros.
_finite_cotangent_p = Primitive("finite_cotangent")
_finite_cotangent_p.def_impl(lambda x: x)
_finite_cotangent_p.def_abstract_eval(lambda x: x)
ad.deflinear2(_finite_cotangent_p, lambda g, _: [jnp.where(jnp.isfinite(g), g, 0)])
batching.defvectorized(_finite_cotangent_p)
mlir.register_lowering(_finite_cotangent_p, lambda _, x: [x])


@jax.custom_jvp
def finite_at_zeros(weights: jax.Array) -> jax.Array:
    """Returns `weights`, but replaces the gradient of a zero weight with 0 if it is not finite.

    A zero weight often hides a huge placeholder in the inputs, so its gradient can overflow. That
    gradient is then multiplied by the mask that made the weight zero, and inf * 0 would be NaN.
    """
    return weights


@finite_at_zeros.defjvp
def _finite_at_zeros_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (w,), (dw,) = primals, tangents
    if dw.dtype == jax.dtypes.float0:  # integer weights have float0 tangents
        return w, dw
    return finite_at_zeros(w), jnp.where(w == 0, _finite_cotangent_p.bind(dw), dw)


def of_forward(
    x: jax.Array,
    w: jax.Array,
    dw: jax.Array,
    has_mean: jax.Array,
    means: jax.Array,
    *,
    is_mask: bool,
    **params: Any,
) -> jax.Array:
    """The tangent of the means due to `dw`: (pool(dw * x) - means * pool(dw)) / pool(w).

    Unlike the usual quotient rule, this form does not square pool(w), which could overflow.
    """
    pooling = params["pooling"]
    pool = functools.partial(plain.pool, pooling=pooling, implementation=params["implementation"])
    # Zero the cells that contribute to no mean, and the placeholders (NaN, infinite or huge) under
    # zero weights, so that they do not reach the weights' gradient.
    splits = mesh_types.splits_of(jax.typeof(w), pooling.positions)
    of_uses = params | {"pooling": pooling.counting(), "splits": splits}
    uses = plain.backward_p.bind(has_mean.astype(w.dtype), **of_uses)
    is_placeholder = (w == 0) & ~(abs(widen(x)) < 2.0 ** (jnp.finfo(w.dtype).maxexp * 3 // 4))
    cells = jnp.where((uses > 0) & ~is_placeholder, widen(x), 0)
    # `dw` may be near 1 or on the scale of the weights. Scaling the weights only halfway toward 1,
    # in the exponent, keeps both cases in range.
    factor = power_of_two(Unbounded.of(toward_one(w, pooling.positions)).exponent >> 1, w.dtype)
    w, dw = w * factor, dw * factor
    change = pool(dw * cells) - jnp.where(has_mean, means, 0) * pool(dw)
    return (jnp.where(has_mean, change, 0) / jnp.where(has_mean, pool(w), 1)).astype(x.dtype)


def of_backward(
    g: jax.Array, w: jax.Array, dw: jax.Array, has_mean: jax.Array, *, is_mask: bool, **params: Any
) -> jax.Array:
    """The tangent due to `dw` of the backward primitive, w * pool_transpose(g / pool(w))."""
    pooling, implementation = params["pooling"], params["implementation"]
    factor = toward_one(w, pooling.positions)
    w, dw = w * factor, dw * factor
    totals, change = (plain.pool(a, pooling, implementation) for a in (w, dw))
    totals = jnp.where(has_mean, totals, 1)
    shares = jnp.where(has_mean, widen(g), 0) / totals
    own = plain.backward_p.bind(shares, **params)
    own = jnp.where((w != 0) | jnp.isfinite(own), own, 0) * dw
    others = plain.backward_p.bind(shares * (change / totals), **params)
    return (own - jnp.where(w != 0, others, 0) * w).astype(g.dtype)
