"""The primitives of local moments, and their rules. `_core.moments` gives the order of operands.

`forward_p` maps one or two inputs to their moments. Its derivative is `tangent_p`, which is linear
in the inputs' tangents, and whose transpose is `cotangent_p`. So a gradient is one custom call, and
saves only the inputs and the means. Higher derivatives treat those two as ordinary poolings.

Callers must give the inputs one shape, dtype and sharding.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import widen
from jaxpool._core.geometry import Pooling
from jaxpool._core.moments import SPREADS, Linearized, changed_by
from jaxpool._lowering import context, moments_rule, platforms
from jaxpool._lowering.xla import moment_derivatives
from jaxpool._primitives import plain

forward_p = Primitive("pool_moments")
tangent_p = Primitive("pool_moments_tangent")
cotangent_p = Primitive("pool_moments_transpose")

type Arrays = Sequence[jax.Array]


def _forward_avals(*inputs: Any, pooling: Pooling, **_: Any) -> list[Any]:
    shape = pooling.result_shape(inputs[0].shape, backward=False)
    splits = mesh_types.even_splits(inputs[0], pooling.positions, shape)
    moment = plain.abstract_eval(False, inputs[0], pooling=pooling, splits=splits)
    return [moment.update(weak_type=False)] * (len(inputs) + len(SPREADS[len(inputs)]))


def _tangent_avals(*avals: Any, inputs: int, **_: Any) -> list[Any]:
    at = Linearized.of(avals, inputs)
    return [at.means[0]] * len(changed_by(inputs, range(len(at.changes))))


def _cotangent_avals(*avals: Any, inputs: int, **_: Any) -> list[Any]:
    return [avals[0]] * (len(Linearized.of(avals, inputs).changes) // 2)


def _tangents_from_poolings(*operands: jax.Array, inputs: int, **params: Any) -> Arrays:
    return moment_derivatives.tangents(
        functools.partial(plain.pool, **params), Linearized.of(operands, inputs)
    )


def _gradients_from_poolings(
    *operands: jax.Array, inputs: int, are_zero: Sequence[bool], **params: Any
) -> Arrays:
    splits = mesh_types.splits_of(jax.typeof(operands[0]), params["pooling"].positions)
    spread = functools.partial(plain.backward_p.bind, splits=splits, **params)
    return moment_derivatives.gradients(spread, Linearized.of(operands, inputs), are_zero=are_zero)


def _forward_jvp(primals: Arrays, tangents: Sequence[Any], *, ddof: int, **params: Any) -> Any:
    if ddof:
        f = functools.partial(moments_rule.corrected_afterward, forward_p.bind)
        return _jvp_of(f, primals, tangents, ddof=ddof, **params)
    # Means that were rounded to half precision would be too coarse to take deviations from.
    dtype, inputs, count = primals[0].dtype, [*map(widen, primals)], len(primals)
    moments = forward_p.bind(*inputs, ddof=0, **params)
    varied = [i for i in range(count) if type(tangents[i]) is not ad.Zero]
    order = [*varied, *(i for i in range(count) if i not in varied)]
    changes = tangent_p.bind(
        *(inputs[i] for i in order),
        *(moments[i] for i in order),
        *(widen(tangents[i]) for i in varied),
        inputs=count,
        **params,
    )
    results = [moment.astype(dtype) for moment in moments]
    found: list[Any] = [ad.Zero(jax.typeof(y).to_tangent_aval()) for y in results]
    for m, change in zip(changed_by(count, varied), changes, strict=True):
        found[m] = change.astype(dtype)
    return results, found


def _jvp_of(
    f: Callable[..., Arrays], primals: Arrays, tangents: Sequence[Any], **params: Any
) -> Any:
    varied = {i: t for i, t in enumerate(tangents) if type(t) is not ad.Zero}

    def of_varied(own: dict[int, jax.Array]) -> Arrays:
        return f(*(own.get(i, x) for i, x in enumerate(primals)), **params)

    return jax.jvp(of_varied, ({i: primals[i] for i in varied},), (varied,))


def _for_unknowns(operands: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
    """One entry for each operand, given the cotangents of the last ones."""
    padded = [None] * (len(operands) - len(cotangents)) + [*cotangents]
    return [g if ad.is_undefined_primal(x) else None for x, g in zip(operands, padded, strict=True)]


def _tangent_transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    at = Linearized.of(operands, params["inputs"])
    # An array that exists anyway stands in for each cotangent of 0, and is never read.
    are_zero = tuple(type(g) is ad.Zero for g in cotangents)
    changes = [at.means[0] if type(g) is ad.Zero else g for g in cotangents]
    found = cotangent_p.bind(*at.inputs, *at.means, *changes, are_zero=are_zero, **params)
    return _for_unknowns(operands, found)


def _cotangent_transpose(
    cotangents: Sequence[Any], *operands: Any, are_zero: Sequence[bool], **params: Any
) -> list[Any]:
    at = Linearized.of(operands, params["inputs"])
    found = tangent_p.bind(*at.inputs, *at.means, *map(ad.instantiate_zeros, cotangents), **params)
    return _for_unknowns(operands, found)


def _batch(
    primitive: Primitive,
    axis_data: Any,
    operands: Arrays,
    batch_axes: Sequence[int | None],
    *,
    pooling: Pooling,
    **params: Any,
) -> tuple[Arrays, list[int | None]]:
    batch = next((axis for axis in batch_axes if axis is not None), None)

    def aligned(x: jax.Array, axis: int | None) -> jax.Array:
        if axis == batch or batch is None:
            return x
        x = batching.bdim_at_front(x, axis, axis_data.size, mesh_axis=axis_data.explicit_mesh_axis)
        return jnp.moveaxis(x, 0, batch)

    pooling = pooling if batch is None else pooling.with_batch_axis(batch)
    results = primitive.bind(*map(aligned, operands, batch_axes), pooling=pooling, **params)
    return results, [batch] * len(results)


def _lower_tangents(ctx: Any, *operands: Any, **params: Any) -> Any:
    f = functools.partial(_tangents_from_poolings, **params)
    return context.lower_function(ctx, f, *operands, has_several_results=True)


for _primitive, _avals in (
    (forward_p, _forward_avals),
    (tangent_p, _tangent_avals),
    (cotangent_p, _cotangent_avals),
):
    _primitive.multiple_results = True
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
    _primitive.def_abstract_eval(_avals)
    batching.fancy_primitive_batchers[_primitive] = functools.partial(_batch, _primitive)
ad.primitive_jvps[forward_p] = _forward_jvp
ad.primitive_jvps[tangent_p] = functools.partial(_jvp_of, _tangents_from_poolings)
ad.primitive_jvps[cotangent_p] = functools.partial(_jvp_of, _gradients_from_poolings)
ad.primitive_transposes[tangent_p] = _tangent_transpose
ad.primitive_transposes[cotangent_p] = _cotangent_transpose
mlir.register_lowering(tangent_p, _lower_tangents)
for _platform in platforms.PLATFORMS:
    _rule = functools.partial(moments_rule.lower_forward, forward_p.bind, _platform)
    mlir.register_lowering(forward_p, _rule, platform=_platform.name)
    _rule = functools.partial(
        moments_rule.lower_backward, cotangent_p.bind, _gradients_from_poolings, _platform
    )
    mlir.register_lowering(cotangent_p, _rule, platform=_platform.name)
