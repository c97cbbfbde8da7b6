"""Splits a pooling that one CUDA launch would do slowly into stages, each its own custom call.

XLA allocates the sums between the stages, so the handlers need no scratch memory.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxpool._core.dtypes import widen
from jaxpool._core.geometry import (
    AdaptiveAxis,
    FixedAxis,
    Pooling,
    ceil_div,
    is_static,
    shrinking_first,
)
from jaxpool._lowering import custom_call
from jaxpool._lowering.request import ArrayFunction, Pool, Request
from jaxpool._lowering.xla import division
from jaxpool._native import handlers

_MOST_UNSPLIT_CELLS = 256  # a global pool of more cells is summed in parts
# The number of cells in a part. It is odd so that neighbouring parts start in different banks of
# shared memory.
_PART_CELLS = 63

Shape = Sequence[int]
Stage = tuple[Shape, Pooling]  # the shape of a stage's input, and its sum pool


def describe(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> dict[str, Any]:
    """Asks the native CUDA planner which kernel it would launch, and whether that is efficient."""
    shapes = [cells, pooling.result_shape(cells, backward=False)][:: -1 if backward else 1]
    attributes = custom_call.attributes(pooling)
    return handlers.MODULES["cuda"].describe(dtype.name, backward, *shapes, attributes)


def _shared_divisor(pooling: Pooling) -> float | None:
    counts = [division.shared_count(axis, pooling.count_include_pad) for axis in pooling.axes]
    return pooling.divisor or (None if None in counts else float(math.prod(filter(None, counts))))


def _in_parts(pooling: Pooling, shape: Shape) -> list[Stage]:
    """Two stages for a long global pool over adjacent axes: sum its parts, then sum those sums.

    Other poolings give an empty list. The parts depend only on the number of pooled cells, so the
    order of the additions is fixed.
    """
    cells = math.prod(axis.size for axis in pooling.axes)
    if cells <= _MOST_UNSPLIT_CELLS or not pooling.is_global:
        return []
    first, last = pooling.positions[0], pooling.positions[-1]
    if last - first >= len(pooling.axes):
        return []
    parts = ceil_div(cells, _PART_CELLS)
    axes = FixedAxis(cells, parts, _PART_CELLS, stride=_PART_CELLS), AdaptiveAxis(parts, 1)
    return [
        ((*shape[:first], axis.size, *shape[last + 1 :]), Pooling((first,), (axis,), divisor=1.0))
        for axis in axes
    ]


def _by_axis(pooling: Pooling, shape: Shape) -> list[Stage]:
    found: list[Stage] = []
    for position, axis in shrinking_first(pooling.items()):
        found.append((shape, Pooling((position,), (axis,), pooling.count_include_pad, 1.0)))
        shape = found[-1][1].result_shape(shape, backward=False)
    return found


def stages(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> list[Stage]:
    """The sum pools that make up `pooling`, in forward order, or [] if it is best left whole."""
    if not backward and (parts := _in_parts(pooling, cells)):
        return parts
    if len(pooling.axes) < 2 or describe(pooling, cells, dtype, backward=backward)["is_efficient"]:
        return []
    return _by_axis(pooling, cells)


def _pool_in_stages(
    pool: Pool, x: jax.Array, pooling: Pooling, found: list[Stage], *, exact: bool
) -> jax.Array:
    divisor, y = _shared_divisor(pooling), widen(x)
    if len(found[0][0]) < x.ndim:
        y = jax.lax.collapse(y, pooling.positions[0], pooling.positions[-1] + 1)
    for _, stage in found[:-1]:
        y = pool(y, stage)
    y = pool(y, dataclasses.replace(found[-1][1], divisor=divisor or 1.0))
    y = y.reshape(pooling.result_shape(x.shape, backward=False))
    if exact and not divisor:
        # XLA's float32 division is approximate on a GPU.
        with jax.enable_x64():
            return division.divide(y.astype("float64"), pooling, exact=True).astype(x.dtype)
    return (y if divisor else division.divide(y, pooling, exact=False)).astype(x.dtype)


def planned_cells(request: Request) -> Shape | None:
    """The forward input's shape to give the planner, or None if a pooled axis is symbolic.

    Other axes that are symbolic or empty count as size 1, since they hardly affect the plan.
    """
    if not all(axis.is_static for axis in request.pooling.axes):
        return None
    cells = request.pooling.result_shape(request.operand.shape, backward=True)
    return [max(size, 1) if is_static(size) else 1 for size in cells]


def in_stages(request: Request) -> ArrayFunction | None:
    if request.platform.name != "cuda" or (cells := planned_cells(request)) is None:
        return None
    found = stages(request.pooling, cells, request.operand.dtype, backward=request.backward)
    if not found:
        return None
    return request.directed(
        lambda x: _pool_in_stages(request.pool, x, request.pooling, found, exact=request.divides)
    )
