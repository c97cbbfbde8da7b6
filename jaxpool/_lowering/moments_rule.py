"""The lowering rules of local moments and of their gradient."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import result_dtype, widen
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._lowering import context, custom_call
from jaxpool._lowering.request import Platform
from jaxpool._lowering.rewrites import borders, symbolic
from jaxpool._lowering.rewrites.shards import ShardedPooling
from jaxpool._lowering.xla import degrees_of_freedom, division, moment_sums
from jaxpool._native import handlers

type Arrays = Sequence[jax.Array]
type Function = Callable[..., Arrays]  # takes the operands, and a primitive's parameters


def _uses_kernels(platform: Platform, pooling: Pooling, implementation: Implementation) -> bool:
    reason = None
    if not platform.takes_moments:
        reason = f"var_pool and cov_pool on {platform.name or 'any platform but cpu'}"
    elif symbolic.symbolic_axes(pooling):
        reason = "var_pool and cov_pool with a symbolic window, stride or padding"
    if reason and implementation == "ffi":
        raise ValueError(f"implementation='ffi' has no custom call for {reason}")
    return not reason and implementation != "xla"


def _sharded(pooling: Pooling, cells: Any, windows: Any) -> ShardedPooling:
    """An axis stays sharded only if all its taps count. Each device then has the same windows."""
    gathered = [
        position
        for position, axis in pooling.items()
        if not axis.is_static
        or axis.is_global
        or division.shared_count(axis, pooling.count_include_pad) is None
    ]
    whole = [None] * len(gathered)
    avals = (
        a.update(sharding=mesh_types.with_splits(a, gathered, whole)) for a in (cells, windows)
    )
    return ShardedPooling(pooling, *avals)


def corrected_afterward(bind: Function, *inputs: jax.Array, ddof: int, **params: Any) -> Arrays:
    """The moments with a `ddof`, from those that `bind` gives without one."""
    found, count = bind(*map(widen, inputs), ddof=0, **params), len(inputs)
    spreads = degrees_of_freedom.corrected(found[count:], params["pooling"], ddof)
    return [moment.astype(result_dtype(inputs[0].dtype)) for moment in (*found[:count], *spreads)]


def lower_forward(
    bind: Function,
    platform: Platform,
    ctx: Any,
    *operands: Any,
    pooling: Pooling,
    ddof: int,
    implementation: Implementation,
) -> Any:
    """`bind` binds the primitive that is being lowered."""
    cells, windows = ctx.avals_in[0], ctx.avals_out[0]
    uses_kernels = _uses_kernels(platform, pooling, implementation)
    bind = functools.partial(bind, ddof=ddof, implementation=implementation)

    def on_each_shard(*inputs: jax.Array) -> Arrays:
        sharded = _sharded(pooling, cells, windows)

        def local(shards: Arrays) -> Arrays:
            return bind(*map(sharded.extended, shards), pooling=sharded.local)

        return sharded.mapped(local, inputs, windows, backward=False)

    def with_borders_written_out(*inputs: jax.Array) -> Arrays:
        arrays, simpler = [*inputs], pooling
        for position, axis in pooling.bordered_axes().items():
            for i, x in enumerate(arrays):
                arrays[i], padded = borders.with_border(x, position, axis)
            simpler = simpler.with_axis(position, padded)
        return bind(*arrays, pooling=simpler)

    def in_plain_xla(*inputs: jax.Array) -> Arrays:
        return [
            m.astype(windows.dtype) for m in moment_sums.moments([*map(widen, inputs)], pooling)
        ]

    # The taps of a sharded axis all count, so each device can correct its own windows.
    if mesh_types.is_sharded(cells):
        f: Function = on_each_shard
    elif uses_kernels and borders.fits_custom_call(pooling):
        own = {"inputs": np.int64(len(operands)), "ddof": np.int64(ddof)}
        return custom_call.lower(ctx, handlers.MOMENTS_FORWARD_TARGET, operands, pooling, **own)
    elif pooling.bordered_axes():
        f = with_borders_written_out
    elif ddof:
        f = functools.partial(corrected_afterward, bind, pooling=pooling, ddof=ddof)
    else:
        f = in_plain_xla
    return context.lower_function(ctx, f, *operands, has_several_results=True)


def lower_backward(
    bind: Function,
    from_poolings: Function,
    platform: Platform,
    ctx: Any,
    *operands: Any,
    **params: Any,
) -> Any:
    """`bind` binds the primitive, and `from_poolings` gives its results without it."""
    cells, pooling = ctx.avals_in[0], params["pooling"]
    fits = borders.fits_custom_call(pooling) and not any(
        mesh_types.splits_of(cells, pooling.positions)
    )

    def on_each_shard(*arrays: jax.Array) -> Arrays:
        sharded = ShardedPooling(pooling, cells, ctx.avals_in[-1])
        return sharded.mapped(lambda shards: bind(*shards, **params), arrays, cells, backward=True)

    if not (_uses_kernels(platform, pooling, params["implementation"]) and fits):
        f: Function = functools.partial(from_poolings, **params)
    elif mesh_types.is_sharded(cells):
        f = on_each_shard
    else:
        bits = sum(is_zero << i for i, is_zero in enumerate(params["are_zero"]))
        own = {"inputs": np.int64(params["inputs"]), "zero_cotangents": np.int64(bits)}
        return custom_call.lower(ctx, handlers.MOMENTS_BACKWARD_TARGET, operands, pooling, **own)
    return context.lower_function(ctx, f, *operands, has_several_results=True)
