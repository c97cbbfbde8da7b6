"""Splits a pooling that one CUDA launch would do badly into several that it does well.

XLA then allocates the sums between them, so the handlers need no scratch memory.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxpool._core.dtypes import sum_dtype, widen
from jaxpool._core.geometry import AdaptiveAxis, FixedAxis, Pooling, ceil_div
from jaxpool._lowering import custom_call
from jaxpool._lowering.rewrites.borders import Pool
from jaxpool._lowering.xla import division
from jaxpool._lowering.xla.fixed_sums import is_disjoint
from jaxpool._lowering.xla.passes import MOST_JOINT_TAPS
from jaxpool._native import handlers

_MOST_CELLS = 256  # of a global pool that one thread sums
_MOST_LIGHT_OVERLAP = 4  # windows on a cell; with 9, XLA takes 1.8 times a copy on an H100
_PART = 63  # odd, so that neighbouring parts start in different banks of shared memory

Shape = Sequence[int]
Stage = tuple[Shape, Pooling]  # the shape that its cells are given


def describe(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> dict[str, Any]:
    shapes = [cells, pooling.result_shape(cells, backward=False)][:: -1 if backward else 1]
    attributes = custom_call.attributes(pooling)
    return handlers.PLATFORMS["cuda"].describe(dtype.name, backward, *shapes, attributes)


def _shared_divisor(pooling: Pooling) -> float | None:
    counts = [division.shared_count(axis, pooling.count_include_pad) for axis in pooling.axes]
    return pooling.divisor or (None if None in counts else float(math.prod(filter(None, counts))))


def _in_parts(pooling: Pooling, shape: Shape) -> list[Stage]:
    """For a long global pool. The parts depend on its size alone, so the order of sums is fixed."""
    cells = math.prod(axis.size for axis in pooling.axes)
    if cells <= _MOST_CELLS or not pooling.is_global:
        return []
    first, last = pooling.positions[0], pooling.positions[-1]
    if last - first >= len(pooling.axes):
        return []
    parts = ceil_div(cells, _PART)
    axes = FixedAxis(cells, parts, _PART, stride=_PART), AdaptiveAxis(parts, 1)
    return [
        ((*shape[:first], axis.size, *shape[last + 1 :]), Pooling((first,), (axis,), divisor=1.0))
        for axis in axes
    ]


def _by_axis(pooling: Pooling, shape: Shape) -> list[Stage]:
    found: list[Stage] = []
    for position, axis in sorted(pooling.items(), key=lambda item: item[1].windows / item[1].size):
        found.append((shape, Pooling((position,), (axis,), pooling.count_include_pad, 1.0)))
        shape = found[-1][1].result_shape(shape, backward=False)
    return found


def stages(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> list[Stage]:
    """Sum pools that make up `pooling`, going forward. It is empty if that is best left whole."""
    if not backward and (parts := _in_parts(pooling, cells)):
        return parts
    if len(pooling.axes) < 2 or describe(pooling, cells, dtype, backward=backward)["is_efficient"]:
        return []
    return _by_axis(pooling, cells)


def _is_light(pooling: Pooling, *, backward: bool) -> bool:
    """Whether XLA's one kernel moves float32 at the speed of a copy."""
    axes = pooling.fixed_axes().values()
    taps = math.prod(axis.window for axis in axes)
    if len(axes) < len(pooling.axes) or taps > MOST_JOINT_TAPS:
        return False
    if backward:  # each cell visits every tap, unless it is a broadcast
        is_line = any(axis.window == taps for axis in axes)
        return all(map(is_disjoint, axes)) or (is_line and taps <= _MOST_LIGHT_OVERLAP)
    return taps / math.prod(min(axis.stride, axis.window) for axis in axes) <= _MOST_LIGHT_OVERLAP


def beats_xla(pooling: Pooling, cells: Shape, dtype: np.dtype, *, backward: bool) -> bool:
    found = stages(pooling, cells, dtype, backward=backward)
    if not found:
        plan = describe(pooling, cells, dtype, backward=backward)
        # In half precision, XLA keeps up only going forward with windows that do not overlap.
        overlaps = not all(map(is_disjoint, pooling.fixed_axes().values()))
        if plan["kernel"] == "strips" and dtype.itemsize == 2 and (backward or overlaps):
            return True
        return plan["is_efficient"] and not _is_light(pooling, backward=backward)
    # Stages take half precision as a wider copy, where XLA would convert it as it reads.
    return (
        dtype == sum_dtype(dtype)
        and not _is_light(pooling, backward=backward)
        and all(
            stages(stage, shape, dtype, backward=backward)
            or describe(stage, shape, dtype, backward=backward)["is_efficient"]
            for shape, stage in found
        )
    )


def pool_in_stages(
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
