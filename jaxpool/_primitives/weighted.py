"""The forward and backward primitives of weighted means, and their rules.

Both take four operands: an array x, the weights, each window's total weight, and a scalar fill
value. Forward gives pool(weights * x) / pool(weights), or the fill value where the total is 0.
Backward is its transpose in x.

Passing the totals saves a pooling and marks the windows that have a mean. Their tangents are
ignored, because the derivative in the weights accounts for them.

Callers must shard the operands alike. In a shard_map, x must vary over every mesh axis that another
operand varies over. The parameters are those of the primitives in plain.py, and `is_mask`.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import widen
from jaxpool._core.geometry import Pooling
from jaxpool._lowering import platforms, weighted_rule
from jaxpool._primitives import plain, weight_gradients

forward_p = Primitive("weighted_avg_pool")
backward_p = Primitive("weighted_avg_pool_transpose")


def _abstract_eval(primitive: Primitive, x: Any, *_: Any, **params: Any) -> Any:
    return plain.abstract_eval(primitive is backward_p, x, **params)


def _jvp(
    primitive: Primitive, primals: Sequence[Any], tangents: Sequence[Any], **params: Any
) -> tuple[jax.Array, jax.Array]:
    (x, w, totals, _), (dx, dw, _, dfill) = primals, map(ad.instantiate_zeros, tangents)
    has_tangent = [type(tangent) is not ad.Zero for tangent in tangents]
    y, terms = primitive.bind(*primals, **params), []
    if has_tangent[0] or has_tangent[3]:
        terms.append(primitive.bind(dx, w, totals, dfill, **params))
    if has_tangent[1] and primitive is backward_p:
        terms.append(weight_gradients.of_backward(x, w, dw, totals != 0, **params))
    elif has_tangent[1]:
        # A weight's derivative is proportional to its cell's distance from the mean, so means that
        # were rounded to half precision are computed again in full precision.
        means = y if y.dtype == w.dtype else primitive.bind(widen(x), *primals[1:], **params)
        terms.append(weight_gradients.of_forward(x, w, dw, totals != 0, means, **params))
    return y, functools.reduce(jnp.add, terms) if terms else jnp.zeros_like(y)


def _transpose(
    primitive: Primitive, cotangent: Any, x: Any, w: Any, totals: Any, fill: Any, **params: Any
) -> list[Any]:
    g, dx, dfill = ad.instantiate_zeros(cotangent), None, None
    if ad.is_undefined_primal(x):
        params["splits"] = mesh_types.splits_of(x.aval, params["pooling"].positions)
        other = forward_p if primitive is backward_p else backward_p
        dx = other.bind(g, w, totals, jnp.zeros((), w.dtype), **params)
    if ad.is_undefined_primal(fill) and primitive is forward_p:
        dfill = jnp.where(totals != 0, 0, widen(g)).sum()
    return [dx, None, None, dfill]


def _batch(
    primitive: Primitive,
    axis_data: Any,
    operands: Sequence[jax.Array],
    batch_axes: Sequence[int | None],
    *,
    pooling: Pooling,
    **params: Any,
) -> tuple[jax.Array, int | None]:
    if all(axis is None for axis in batch_axes):
        return primitive.bind(*operands, pooling=pooling, **params), None
    x, batch = operands[0], batch_axes[0] or 0
    if batch_axes[0] is None:
        x = batching.bdim_at_front(x, None, axis_data.size, mesh_axis=axis_data.explicit_mesh_axis)
    w, totals = (
        jnp.expand_dims(a, batch) if axis is None else jnp.moveaxis(a, axis, batch)
        for a, axis in zip(operands[1:3], batch_axes[1:3], strict=True)
    )
    shared = operands[3] if batch_axes[3] is None else jnp.zeros((), w.dtype)
    y = primitive.bind(x, w, totals, shared, pooling=pooling.with_batch_axis(batch), **params)
    if batch_axes[3] is None or primitive is backward_p:
        return y, batch
    fills = jnp.expand_dims(operands[3], [d for d in range(x.ndim) if d != batch])
    return jnp.where(totals != 0, y, fills.astype(y.dtype)), batch


for _primitive in forward_p, backward_p:
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
    _primitive.def_abstract_eval(functools.partial(_abstract_eval, _primitive))
    ad.primitive_jvps[_primitive] = functools.partial(_jvp, _primitive)
    ad.primitive_transposes[_primitive] = functools.partial(_transpose, _primitive)
    batching.fancy_primitive_batchers[_primitive] = functools.partial(_batch, _primitive)
    for _platform in platforms.PLATFORMS:
        _rule = functools.partial(
            weighted_rule.lower,
            plain.pool,
            plain.backward_p.bind,
            _primitive is backward_p,
            _platform,
        )
        mlir.register_lowering(_primitive, _rule, platform=_platform.name)
