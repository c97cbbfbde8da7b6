"""The primitive pair of weighted means, with its rules and its lowering.

Both take an array, weights, the totals of those over each window, and a scalar fill value. Forward
is pool(weights * x) / totals, or the fill value where a total is 0. Backward is its transpose in x.
The operands are sharded alike, and the array varies between devices wherever another operand does.
The parameters are those of `_primitives`.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool import _borders, _divisors, _ffi_lowering, _native, _primitives, _sharding
from jaxpool._dtypes import widen
from jaxpool._geometry import Pooling
from jaxpool._lowering import Lowering, lower_function

forward_p = Primitive("weighted_avg_pool")
backward_p = Primitive("weighted_avg_pool_transpose")


def _weighted(cells: jax.Array, weights: jax.Array) -> jax.Array:
    # A finite cell of weight 0 stays, since the gradient of that weight needs it.
    return jnp.where((weights != 0) | jnp.isfinite(cells), cells, 0) * weights


def _composed(
    primitive: Primitive,
    x: jax.Array,
    w: jax.Array,
    totals: jax.Array,
    fill: jax.Array,
    **params: Any,
) -> jax.Array:
    """The primitive, as a sum pool between elementwise operations."""
    has_mean = totals != 0
    divisors = jnp.where(has_mean, totals, 1)
    if primitive is backward_p:
        shares = jnp.where(has_mean, widen(x), 0) / divisors
        return _weighted(_primitives.backward_p.bind(shares, **params), w).astype(x.dtype)
    sums = _primitives.forward_p.bind(_weighted(widen(x), w), **params)
    means = _divisors.exact_quotient(jnp.where(has_mean, sums, 0), divisors)
    return jnp.where(has_mean, means, fill).astype(x.dtype)


def _abstract_eval(primitive: Primitive, x: Any, *_: Any, **params: Any) -> Any:
    return _primitives.abstract_eval(primitive is backward_p, x, **params)


def _jvp(
    primitive: Primitive, primals: Sequence[Any], tangents: Sequence[Any], **params: Any
) -> tuple[jax.Array, jax.Array]:
    (x, w, totals, fill), (dx, dw, dtotals, dfill) = primals, map(ad.instantiate_zeros, tangents)
    moves = [type(tangent) is not ad.Zero for tangent in tangents]
    terms = []
    if moves[0] or moves[3]:
        terms.append(primitive.bind(dx, w, totals, dfill, **params))
    if moves[1] or moves[2]:
        if primitive is forward_p:  # a NaN that is in no mean must not reach its weight's gradient
            splits = _sharding.splits_of(jax.typeof(w), params["pooling"].positions)
            means = _primitives.backward_p.bind(
                (totals != 0).astype(w.dtype), **params | {"splits": splits}
            )
            x = jnp.where(means > 0, x, 0)
        f = functools.partial(_composed, primitive, x, fill=fill, **params)
        terms.append(jax.jvp(f, (w, totals), (dw, dtotals))[1])
    return primitive.bind(*primals, **params), functools.reduce(jnp.add, terms)


def _transpose(
    primitive: Primitive, cotangent: Any, x: Any, w: Any, totals: Any, fill: Any, **params: Any
) -> list[Any]:
    g, dx, dfill = ad.instantiate_zeros(cotangent), None, None
    if ad.is_undefined_primal(x):
        params["splits"] = _sharding.splits_of(x.aval, params["pooling"].positions)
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


def _fits_custom_call(ctx: Any, pooling: Pooling) -> bool:
    """XLA cannot partition it, and exported programs never hold it."""
    x, w, totals, _ = ctx.avals_in
    return (
        _sharding.is_never_partitioned(ctx)
        and x.ndim > 0
        and _borders.fits_custom_call(pooling)
        and pooling.result_shape(w.shape, backward=False) == totals.shape
    )


def _lower(primitive: Primitive, ctx: Any, *operands: Any, **params: Any) -> Any:
    return lower_function(ctx, functools.partial(_composed, primitive, **params), *operands)


def _lower_for_cpu(primitive: Primitive, ctx: Any, *operands: Any, **params: Any) -> Any:
    pooling, backward = params["pooling"], primitive is backward_p
    chosen = Lowering(_primitives.pool, backward, "cpu").choose(
        ctx, pooling, params["implementation"]
    )
    if chosen == "xla" or not _fits_custom_call(ctx, pooling):
        return _lower(primitive, ctx, *operands, **params)
    target = _native.WEIGHTED_BACKWARD_TARGET if backward else _native.WEIGHTED_FORWARD_TARGET
    return jax.ffi.ffi_lowering(target)(ctx, *operands, **_ffi_lowering.attributes(pooling))


for _primitive in forward_p, backward_p:
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
    _primitive.def_abstract_eval(functools.partial(_abstract_eval, _primitive))
    ad.primitive_jvps[_primitive] = functools.partial(_jvp, _primitive)
    ad.primitive_transposes[_primitive] = functools.partial(_transpose, _primitive)
    batching.fancy_primitive_batchers[_primitive] = functools.partial(_batch, _primitive)
    mlir.register_lowering(_primitive, functools.partial(_lower, _primitive))
    mlir.register_lowering(_primitive, functools.partial(_lower_for_cpu, _primitive), "cpu")
