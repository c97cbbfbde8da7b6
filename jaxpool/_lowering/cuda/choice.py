"""Chooses between the CUDA kernels and XLA for implementation=None, from timings on an H100."""

import numpy as np

from jaxpool._core.dtypes import sum_dtype
from jaxpool._core.geometry import Pooling, joint_taps
from jaxpool._lowering.cuda import moving_averages, staging
from jaxpool._lowering.cuda.staging import Shape
from jaxpool._lowering.request import Request
from jaxpool._lowering.xla.fixed_sums import is_disjoint
from jaxpool._lowering.xla.passes import MOST_JOINT_TAPS

# The most windows that may share a cell in a light pooling. With 9, XLA takes 1.8 times as long as
# a copy on an H100.
_MOST_LIGHT_OVERLAP = 4


def _is_light(pooling: Pooling, *, backward: bool) -> bool:
    """Whether XLA does this pooling in one kernel that, in float32, is as fast as a copy."""
    axes = pooling.fixed_axes().values()
    taps = joint_taps(axes)
    if len(axes) < len(pooling.axes) or taps > MOST_JOINT_TAPS:
        return False
    if backward:  # each cell visits every tap, unless disjoint windows make it a broadcast
        is_line = any(axis.window == taps for axis in axes)
        return all(map(is_disjoint, axes)) or (is_line and taps <= _MOST_LIGHT_OVERLAP)
    return pooling.windows_per_cell() <= _MOST_LIGHT_OVERLAP


def _launches_beat_xla(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> bool:
    found = staging.stages(pooling, cells, dtype, backward=backward)
    if not found:
        plan = staging.describe(pooling, cells, dtype, backward=backward)
        # In half precision, XLA keeps up only going forward with windows that do not overlap.
        overlaps = not all(map(is_disjoint, pooling.fixed_axes().values()))
        if plan["kernel"] == "strips" and dtype.itemsize == 2 and (backward or overlaps):
            return True
        return plan["is_efficient"] and not _is_light(pooling, backward=backward)
    # Staging makes a float32 copy of half-precision input, whereas XLA converts it as it reads.
    return (
        dtype == sum_dtype(dtype)
        and not _is_light(pooling, backward=backward)
        and all(
            staging.stages(stage, shape, dtype, backward=backward)
            or staging.describe(stage, shape, dtype, backward=backward)["is_efficient"]
            for shape, stage in found
        )
    )


def beats_xla(request: Request) -> bool:
    pooling, cells = request.pooling, staging.planned_cells(request)
    if cells is None:
        return True
    # If the input's rows, like the result's, are a multiple of THREAD_RESULTS long, XLA's slices
    # run as fast as a copy.
    if (
        moving_averages.slides(request)
        and pooling.axes[0].size % moving_averages.THREAD_RESULTS == 0
    ):
        return False
    return _launches_beat_xla(pooling, cells, request.operand.dtype, backward=request.backward)
