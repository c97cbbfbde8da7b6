"""The forward and backward primitives of unweighted pooling, and their rules.

Pooling is linear, and each primitive is the other's transpose. So the VJP is the backward
primitive, nothing is saved for it, and derivatives of every order follow.

Their parameters are `pooling`, `implementation` and `splits`. `splits` gives, for each pooled axis
of the result, the mesh axes that it is sharded over.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool._core import mesh_types
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._lowering import platforms, rule
from jaxpool._lowering.context import lower_function
from jaxpool._lowering.cpu import fusion

forward_p = Primitive("avg_pool")
backward_p = Primitive("avg_pool_transpose")


def forward_params(
    x: jax.Array, pooling: Pooling, implementation: Implementation
) -> dict[str, Any]:
    shape = pooling.result_shape(x.shape, backward=False)
    splits = mesh_types.even_splits(jax.typeof(x), pooling.positions, shape)
    return {"pooling": pooling, "implementation": implementation, "splits": splits}


def pool(x: jax.Array, pooling: Pooling, implementation: Implementation) -> jax.Array:
    return forward_p.bind(x, **forward_params(x, pooling, implementation))


def abstract_eval(
    backward: bool, x: Any, *, pooling: Pooling, splits: Sequence[mesh_types.Split], **_: Any
) -> Any:
    shape = pooling.result_shape(x.shape, backward=backward)
    sharding = mesh_types.with_splits(x, pooling.positions, splits)
    return x.update(shape=shape, dtype=pooling.result_dtype(x.dtype), sharding=sharding)


def _transpose(primitive: Primitive, cotangent: jax.Array, x: Any, **params: Any) -> list[Any]:
    params["splits"] = mesh_types.splits_of(x.aval, params["pooling"].positions)
    return [(forward_p if primitive is backward_p else backward_p).bind(cotangent, **params)]


def _batch(
    primitive: Primitive,
    _axis_data: Any,
    operands: Sequence[jax.Array],
    batch_axes: Sequence[int | None],
    *,
    pooling: Pooling,
    **params: Any,
) -> tuple[jax.Array, int | None]:
    (x,), (batch,) = operands, batch_axes
    if batch is not None:
        pooling = pooling.with_batch_axis(batch)
    return primitive.bind(x, pooling=pooling, **params), batch


def _on_partial_sums(primitive: Primitive, x: Any, *, pooling: Pooling, **params: Any) -> Any:
    """Pools an unreduced array, which JAX holds as partial sums stacked along leading axes.

    Pooling is linear, so those axes can be treated as a batch.
    """
    aval = jax.typeof(x)
    result = abstract_eval(primitive is backward_p, aval, pooling=pooling, **params)
    (stacked,) = aval.lower_val(x)
    for _ in range(stacked.ndim - aval.ndim):
        pooling = pooling.with_batch_axis(0)
    return result.raise_val(primitive.bind(stacked, pooling=pooling, **params))


def _register(primitive: Primitive) -> None:
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(functools.partial(abstract_eval, primitive is backward_p))
    ad.deflinear2(primitive, functools.partial(_transpose, primitive))
    batching.fancy_primitive_batchers[primitive] = functools.partial(_batch, primitive)
    primitive.is_high = lambda x, **_: x.is_high  # type: ignore[method-assign]
    primitive.to_lojax = functools.partial(_on_partial_sums, primitive)  # type: ignore[method-assign]


def _register_lowering(primitive: Primitive) -> None:
    """Lowers `primitive` in two steps.

    JAX lowers a cacheable rule apart from the program, where it cannot see what surrounds the
    pooling, but an uncacheable rule cannot differ by platform in an export. So an uncacheable rule
    inspects the program, and binds a second primitive that has a cacheable rule for each platform.
    """
    backward, placed = primitive is backward_p, Primitive(f"placed_{primitive.name}")

    def place(ctx: Any, x: Any, **params: Any) -> Any:
        if params["implementation"] is None and "cpu" in ctx.module_context.platforms:
            choose = fusion.fused_gradient if backward else fusion.fused_form
            params["fused_on_cpu"] = choose(ctx, x, params["pooling"])
        return lower_function(ctx, functools.partial(placed.bind, **params), x)

    mlir.register_lowering(primitive, place, cacheable=False)
    placed.def_abstract_eval(functools.partial(abstract_eval, backward))
    for platform in platforms.PLATFORMS:
        lower = functools.partial(rule.lower, pool, backward, platform)
        mlir.register_lowering(placed, lower, platform=platform.name)


for _primitive in forward_p, backward_p:
    _register(_primitive)
    _register_lowering(_primitive)
