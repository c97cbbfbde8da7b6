"""Lowers a pooling to its custom call. docs/deployment.md specifies the format."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy

from jaxpool import _native
from jaxpool._geometry import Axis, FixedAxis, Pooling, is_static

_ADAPTIVE = FixedAxis(size=0, windows=0, window=0)  # window 0 marks an adaptive axis
_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", "area")  # calls store their indices


def _mode(axis: Axis) -> int:
    if isinstance(axis, FixedAxis):
        return _MODES.index(axis.pad_mode)
    return _MODES.index("area" if axis.by_area else "constant")


def attributes(pooling: Pooling) -> dict[str, Any]:
    """The custom call's attributes. Sizes are absent: the handlers read them off their buffers."""
    axes = [axis if isinstance(axis, FixedAxis) else _ADAPTIVE for axis in pooling.axes]
    per_axis = {
        field: np.array([getattr(axis, field) for axis in axes], np.int64)
        for field in ("window", "stride", "dilation", "pad_low", "pad_high")
    }
    found: dict[str, Any] = {
        "axes": np.array(pooling.positions, np.int64),
        **per_axis,
        "mode": np.array([_mode(axis) for axis in pooling.axes], np.int64),
        "count_include_pad": pooling.count_include_pad,
        "divisor": np.float64(pooling.divisor or 0),
    }
    if rounding := pooling.rounding:
        found |= {"zero_point": np.int64(rounding.zero_point), "ties_away": rounding.ties_away}
    return found


def _partitioning(operand: Sequence[int], result: Sequence[int], batch_rank: int) -> dict[str, Any]:
    """Attributes that let XLA run the call on shards of the leading `batch_rank` axes.

    Every later axis gets a factor of its own in the operand and another in the result, so no
    sharding passes through it.
    """

    def mapping(factors: Sequence[int]) -> Any:
        dims = [sdy.DimMappingAttr.get(factor_indices=[factor]) for factor in factors]
        return [sdy.TensorMappingAttr.get(dim_mappings=dims)]

    sizes = [*operand, *result[batch_rank:]]
    rule = sdy.OpShardingRuleAttr.get(
        factor_sizes=sizes,
        operand_mappings=mapping(range(len(operand))),
        result_mappings=mapping([*range(batch_rank), *range(len(operand), len(sizes))]),
        is_custom=True,
    )
    frontend = ir.DictAttr.get({"num_batch_dims": ir.StringAttr.get(str(batch_rank))})
    return {"mhlo.frontend_attributes": frontend, "sdy.sharding_rule": rule}


def custom_call(ctx: Any, x: Any, pooling: Pooling, *, backward: bool) -> Any:
    operand, result = ctx.avals_in[0].shape, ctx.avals_out[0].shape
    batch_rank = min(pooling.positions, default=len(operand))
    static = is_static(*operand, *result)
    lower = jax.ffi.ffi_lowering(
        _native.BACKWARD_TARGET if backward else _native.FORWARD_TARGET,
        extra_attributes=_partitioning(operand, result, batch_rank) if static else None,
    )
    return lower(ctx, x, **attributes(pooling))
