"""Lowers a pooling to its custom call. docs/deployment.md specifies the format."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy

from jaxpool._core.geometry import Axis, FixedAxis, Pooling, is_static
from jaxpool._lowering import context

_ADAPTIVE = FixedAxis(size=0, windows=0, window=0)  # window 0 marks an adaptive axis
# The `mode` attribute holds indices into this tuple, so exported programs depend on its order.
_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", "area")


def _mode(axis: Axis) -> int:
    if isinstance(axis, FixedAxis):
        return _MODES.index(axis.pad_mode)
    return _MODES.index("area" if axis.by_area else "constant")


def attributes(pooling: Pooling) -> dict[str, Any]:
    """The custom call's attributes. The handlers read all other sizes off their buffers."""
    axes = [axis if isinstance(axis, FixedAxis) else _ADAPTIVE for axis in pooling.axes]
    per_axis = {
        field: np.array([getattr(axis, field) for axis in axes], np.int64)
        for field in ("window", "stride", "dilation", "pad_low", "pad_high")
    }
    found: dict[str, Any] = {
        "axes": np.array(pooling.positions, np.int64),
        "size": np.array([a.size if is_static(a.size) else 0 for a in pooling.axes], np.int64),
        **per_axis,
        "mode": np.array([_mode(axis) for axis in pooling.axes], np.int64),
        "count_include_pad": pooling.count_include_pad,
        "divisor": np.float64(pooling.divisor or 0),
    }
    if pooling.tapered_axes():
        found["tapered"] = np.array([bool(axis.taps) for axis in axes], np.int64)
        found["taps"] = np.array([tap for axis in axes for tap in axis.taps or ()], np.float64)
    if rounding := pooling.rounding:
        found |= {"zero_point": np.int64(rounding.zero_point), "ties_away": rounding.ties_away}
    return found


def _partitioning(ctx: Any, pooling: Pooling, batch_rank: int) -> dict[str, Any]:
    """Attributes that let XLA run the call on shards of the leading `batch_rank` axes.

    In the Shardy rule, a pooled axis has a different factor in each operand and result, so no
    sharding propagates along it.
    """
    sizes = list(ctx.avals_in[0].shape)
    mappings = []
    for i, aval in enumerate((*ctx.avals_in, *ctx.avals_out)):
        own = {p: len(sizes) + k for k, p in enumerate(pooling.positions)} if i else {}
        sizes += [aval.shape[p] for p in own]
        dims = [sdy.DimMappingAttr.get(factor_indices=[own.get(p, p)]) for p in range(aval.ndim)]
        mappings.append(sdy.TensorMappingAttr.get(dim_mappings=dims))
    rule = sdy.OpShardingRuleAttr.get(
        factor_sizes=sizes,
        operand_mappings=mappings[: len(ctx.avals_in)],
        result_mappings=mappings[len(ctx.avals_in) :],
        is_custom=True,
    )
    frontend = ir.DictAttr.get({"num_batch_dims": ir.StringAttr.get(str(batch_rank))})
    return {"mhlo.frontend_attributes": frontend, "sdy.sharding_rule": rule}


def _with_whole_pooled_axes(x: Any, pooling: Pooling) -> Any:
    """Constrains the pooled axes of `x` to be unsharded, and leaves the other axes open.

    The constraint names no mesh axis, so an empty mesh is enough.
    """
    axes = ", ".join("{}" if p in pooling.positions else "{?}" for p in range(x.type.rank))
    return sdy.sharding_constraint(x, ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{axes}]>"))


def lower(ctx: Any, target: str, operands: Sequence[Any], pooling: Pooling, **more: Any) -> Any:
    """Emits the custom call, with what the partitioner needs to split its unpooled axes.

    XLA splits a custom call only along leading axes that are declared to be batch axes. To let it
    split a channel axis, which follows a pooled one, all axes are declared so, and sharding
    constraints keep the pooled axes whole. If one is split anyway, the handler sees that the buffer
    disagrees with the `size` attribute, and fails.
    """
    shape, found = ctx.avals_in[0].shape, attributes(pooling) | more
    sizes = [size for aval in (*ctx.avals_in, *ctx.avals_out) for size in aval.shape]
    if not is_static(*sizes) or context.is_never_partitioned(ctx):
        return jax.ffi.ffi_lowering(target)(ctx, *operands, **found)

    leading = min(pooling.positions, default=len(shape))
    has_channels = (
        any(n > 1 and p not in pooling.positions for p, n in enumerate(shape) if p > leading)
        and context.may_span_devices(ctx)
        and jax.config.jax_use_shardy_partitioner  # only Shardy reads the constraints
    )
    extra = _partitioning(ctx, pooling, len(shape) if has_channels else leading)
    call = jax.ffi.ffi_lowering(target, extra_attributes=extra)
    if not has_channels:
        return call(ctx, *operands, **found)
    results = call(ctx, *(_with_whole_pooled_axes(x, pooling) for x in operands), **found)
    return [_with_whole_pooled_axes(y, pooling) for y in results]
