"""Sums over fixed windows in plain XLA operations, and their transposes.

A window is cut into blocks until no sum is a long chain. That bounds the rounding error, and the
work per cell grows only with the logarithm of the window.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._core.geometry import FixedAxis, Size, ceil_div, is_static
from jaxpool._core.slicing import (
    along,
    cropped,
    cut,
    every,
    indices,
    join_axes,
    repeat,
    replaced,
    split_axis,
)

_BLOCK = 16  # the most taps that `sums` leaves to one reduce_window

Axes = Mapping[int, FixedAxis]  # by position


def trimmed(axis: FixedAxis) -> FixedAxis:
    """`axis` without the taps that lie in the padding for every window."""
    if not axis.is_static:
        return axis
    last_start = axis.start_of(axis.windows - 1)
    first = min(max(ceil_div(-last_start, axis.dilation), 0), axis.window - 1)
    end = min(ceil_div(axis.data_end + axis.pad_low, axis.dilation), axis.window)
    taps = max(end - first, 1)
    return dataclasses.replace(
        axis,
        window=taps,
        stride=axis.stride if axis.windows > 1 else (taps - 1) * axis.dilation + 1,
        dilation=axis.dilation if taps > 1 else 1,
        pad_low=axis.pad_low - first * axis.dilation,
    )


def is_sparse(axis: FixedAxis) -> bool:
    """Whether the windows span so much padding that a mask of windows by cells is cheaper."""
    return axis.is_static and axis.span > axis.size * max(axis.windows, 4)


def is_disjoint(axis: FixedAxis) -> bool:
    """Whether the windows are stretches of cells that do not overlap."""
    window, stride = axis.window, axis.stride
    return axis.dilation == 1 and (
        window == stride or (is_static(window, stride) and window < stride)
    )


def _uncropped(x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    return cut(cropped(x, position, axis), position, 0, axis.size)


def _windows(
    x: jax.Array, position: int, count: Size, taps: Size, stride: Size, dilation: int, begin: Size
) -> FixedAxis:
    """The axis `position` of `x` with `count` windows, the first of which starts at `begin`."""
    return FixedAxis(x.shape[position], count, taps, stride, dilation, pad_low=-begin)


def short_sums(x: jax.Array, axes: Axes) -> jax.Array:
    """Sums the windows of all `axes` in one reduce_window."""
    window, stride, dilation = ([1] * x.ndim for _ in range(3))
    padding = [(0, 0)] * x.ndim
    for p, axis in axes.items():
        window[p], stride[p], dilation[p] = axis.window, axis.stride, axis.dilation
        x = cropped(x, p, axis)
        begin, length = -axis.pad_low, axis.without_padding().size
        if is_static(x.shape[p], begin, length):
            low = min(max(-begin, 0), length)
            high = min(max(begin + length - x.shape[p], 0), length - low)
            padding[p], begin, length = (low, high), begin + low, length - low - high
            # reduce_window itself ignores trailing cells that fill no window. Slicing them off
            # would stop XLA from fusing it with its producer on the CPU.
            if begin == high == 0 and 0 < x.shape[p] - length < axis.stride:
                continue
        x = cut(x, p, begin, length)
    zero = np.zeros((), x.dtype)
    x = lax.reduce_window(x, zero, lax.add, window, stride, padding, window_dilation=dilation)
    for p, axis in axes.items():  # symbolic arithmetic may not see that these sizes are equal
        x = cut(x, p, 0, axis.windows)
    return x


def sliced_sums(x: jax.Array, axes: Axes) -> jax.Array:
    """Sums the windows by adding a slice for each tap.

    This must not be transposed: strided slices would become interior padding, which XLA's
    partitioner miscompiles.
    """
    for p, axis in axes.items():
        x = cut(cropped(x, p, axis), p, -axis.pad_low, axis.span)
    for p, axis in axes.items():
        starts, reach = range(0, axis.extent, axis.dilation), axis.span - axis.extent + 1
        taps = [lax.slice_in_dim(x, i, i + reach, axis.stride, p) for i in starts]
        x = functools.reduce(lax.add, taps)
    return x


def _as_unit_stride(g: jax.Array, position: int, axis: FixedAxis) -> tuple[jax.Array, FixedAxis]:
    """Puts zeros between the entries of `g`, so that the transpose is a sum pool at stride 1.

    Returns the new array, and the axis that describes that sum pool.
    """
    g = repeat(g, position, 1, axis.stride)
    begin = axis.pad_low - axis.extent + 1
    return g, _windows(g, position, axis.size, axis.window, 1, axis.dilation, begin)


def short_spread(g: jax.Array, axes: Axes) -> jax.Array:
    """The transpose of `short_sums`."""
    transposed = {}
    for p, axis in axes.items():
        g, transposed[p] = _as_unit_stride(g, p, axis)
    g = short_sums(g, transposed)
    for p, axis in axes.items():
        g = _uncropped(g, p, axis)
    return g


def disjoint_sums(x: jax.Array, axes: Axes) -> jax.Array:
    """Sums disjoint windows of all `axes` in one reduction, which XLA does as a tree."""
    for p, axis in sorted(axes.items(), reverse=True):
        x = split_axis(cropped(x, p, axis), p, -axis.pad_low, axis.windows, axis.stride)
        x = cut(x, p + 1, 0, axis.window)
    return x.sum([p + i for i, p in enumerate(sorted(axes), 1)])


def disjoint_spread(g: jax.Array, axes: Axes) -> jax.Array:
    """The transpose of `disjoint_sums`."""
    for p, axis in axes.items():
        g = cut(repeat(g, p, axis.window, axis.stride), p, axis.pad_low, axis.size)
        g = _uncropped(g, p, axis)
    return g


def _sparse_sums(x: jax.Array, position: int, axis: FixedAxis, *, backward: bool) -> jax.Array:
    starts = axis.start_of(np.arange(axis.windows))
    first = np.maximum(starts, starts % axis.dilation).clip(max=axis.size)
    end = (starts + axis.extent).clip(0, max(axis.data_end, 0))
    cells = indices(axis.size)[None, :]
    offsets = cells - first[:, None]
    reads = (offsets >= 0) & (offsets % axis.dilation == 0) & (cells < end[:, None])
    reads = along(reads.T if backward else reads, position, x.ndim)
    return jnp.where(reads, jnp.expand_dims(x, position), 0).sum(position + 1)


def sums(x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """Sums fixed windows of any size, stride and dilation along one axis."""
    if is_sparse(axis):
        return _sparse_sums(x, position, axis, backward=False)
    if is_disjoint(axis):
        return disjoint_sums(x, {position: axis})
    if not is_static(axis.window, axis.stride) or axis.window <= _BLOCK:
        return short_sums(x, {position: axis})

    x, begin = cropped(x, position, axis), -axis.pad_low
    windows, taps, stride, dilation = axis.windows, axis.window, axis.stride, axis.dilation

    def of(y: jax.Array, *shape: Size) -> jax.Array:
        return sums(y, position, _windows(y, position, *shape))

    common = dilation if windows == 1 else math.gcd(stride, dilation)
    if common > 1:  # the cells in between are never read
        step = taps if windows == 1 else stride // common
        cells = windows * step + (taps - 1) * dilation // common
        return of(
            every(x, position, begin, cells, common), windows, taps, step, dilation // common, 0
        )
    if taps <= stride:  # dilated, and yet no cell is read twice
        x = cut(x, position, begin, axis.without_padding().size)
        cells = indices(windows)[:, None] * stride + indices(taps)[None, :] * dilation
        return jnp.take(x, cells, position, mode="clip").sum(position + 1)

    # Sum blocks of taps, and then the blocks of each window. With a stride above 1, blocks of
    # `stride` taps read each cell at most once.
    block = stride if stride > 1 else _BLOCK
    blocks, rest = divmod(taps, block)
    pitch = block * dilation // stride
    fine = of(x, windows + (blocks - 1) * pitch, block, stride, dilation, begin)
    total = of(fine, windows, blocks, 1, pitch, 0)
    if rest:
        total += of(x, windows, rest, stride, dilation, begin + blocks * block * dilation)
    return total


def spread(g: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """The transpose of `sums`."""
    if is_sparse(axis):
        return _sparse_sums(g, position, axis, backward=True)
    if is_disjoint(axis):
        return disjoint_spread(g, {position: axis})
    stride = axis.stride
    if axis.dilation > 1 or stride == 1 or not is_static(axis.window, stride):
        g, transposed = _as_unit_stride(g, position, axis)
        return _uncropped(sums(g, position, transposed), position, axis)

    # Take the cells in groups of `stride`. All cells of a group lie in the same `blocks` windows,
    # and the first `rest` of them also lie in one earlier window.
    blocks, rest = divmod(axis.window, stride)
    strides = axis.windows + blocks
    shared = sums(g, position, _windows(g, position, strides, blocks, 1, 1, 1 - blocks))
    # Without the barrier, XLA fuses this sum and recomputes it for each cell. IREE also mishandles
    # the fused form.
    shared = lax.optimization_barrier(shared)
    cells = jnp.broadcast_to(
        jnp.expand_dims(shared, position + 1), replaced(g.shape, position, strides, stride)
    )
    if rest:
        earlier = jnp.expand_dims(cut(g, position, -blocks, strides), position + 1)
        cells += jnp.where(along(indices(stride) < rest, position + 1, cells.ndim), earlier, 0)
    return _uncropped(
        cut(join_axes(cells, position), position, axis.pad_low, axis.size), position, axis
    )
