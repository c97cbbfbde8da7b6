"""What JAX's lowering context says about a program, and how to lower a function in it."""

from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import mlir


def may_span_devices(ctx: Any) -> bool:
    """Whether XLA's partitioner may split the operation being lowered over several devices."""
    is_alone = getattr(ctx.module_context.axis_context, "num_devices", 0) == 1
    return not (is_alone or ctx.avals_in[0].sharding.mesh.are_all_axes_manual)


def is_never_partitioned(ctx: Any) -> bool:
    """Whether the operation being lowered is certain not to be split by XLA's partitioner.

    That never holds in an export, since an exported program may be called on any devices.
    """
    return not (ctx.module_context.lowering_parameters.for_export or may_span_devices(ctx))


def lower_function(
    ctx: Any, f: Callable[..., Any], *operands: Any, has_several_results: bool = False
) -> Any:
    # In a shard_map, a type also records how the value varies between devices. A linear map does
    # not change that, so `f` is traced without it.
    plain = [aval.update(manual_axis_type=jax.sharding.ManualAxisType()) for aval in ctx.avals_in]
    return mlir.lower_fun(f, multiple_results=has_several_results)(
        ctx.replace(avals_in=plain), *operands
    )
