"""What JAX's lowering context says about a program, and how to lower a function in it."""

from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import mlir


def may_span_devices(ctx: Any) -> bool:
    """Whether the operation being lowered is left to the partitioner, with several devices."""
    is_alone = getattr(ctx.module_context.axis_context, "num_devices", 0) == 1
    return not (is_alone or ctx.avals_in[0].sharding.mesh.are_all_axes_manual)


def is_never_partitioned(ctx: Any) -> bool:
    """Of the operation being lowered. An exported program may be called on any devices."""
    return not (ctx.module_context.lowering_parameters.for_export or may_span_devices(ctx))


def lower_function(ctx: Any, f: Callable[..., jax.Array], *operands: Any) -> Any:
    # In a shard_map, the type also says how devices differ. A linear map leaves that as it is.
    plain = [aval.update(manual_axis_type=jax.sharding.ManualAxisType()) for aval in ctx.avals_in]
    return mlir.lower_fun(f, multiple_results=False)(ctx.replace(avals_in=plain), *operands)
