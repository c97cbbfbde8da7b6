"""Rewrites a pooling with borders (padding that repeats cells) as poolings with zero padding.

This serves the XLA lowering, and the borders that a platform's custom call does not support.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core.dtypes import widen
from jaxpool._core.geometry import (
    FixedAxis,
    PadMode,
    Pooling,
    Size,
    at_most,
    ceil_div,
    is_static,
    max_size,
    mirrored,
    shrinking_first,
)
from jaxpool._core.slicing import along, cut, indices, join_axes, repeat, replaced
from jaxpool._lowering.request import ArrayFunction, Pool, Request
from jaxpool._lowering.xla import division


def fits_custom_call(pooling: Pooling) -> bool:
    """Whether the CPU kernels support the borders: static, and shorter than their axis."""
    return all(
        is_static(axis.pad_low, axis.pad_high, axis.window, axis.stride)
        and at_most(max(axis.pad_low, axis.pad_high) + 1, axis.size)
        for axis in pooling.bordered_axes().values()
    )


def _period(size: Size, mode: PadMode) -> Size:
    """After how many positions a periodic border repeats itself."""
    return max_size(2 * size - 2, 1) if mode == "reflect" else size * (1 + (mode == "symmetric"))


def _border(x: jax.Array, position: int, width: Size, mode: PadMode, *, low: bool) -> jax.Array:
    """The `width` cells before or after `x`."""
    size = x.shape[position]
    if mode == "edge":
        return repeat(cut(x, position, 0 if low else size - 1, 1), position, width, width)
    skipped = int(mode == "reflect")
    if at_most(width + skipped, size):
        if mode == "wrap":
            return cut(x, position, size - width if low else 0, width)
        return jnp.flip(
            cut(x, position, skipped if low else size - skipped - width, width), position
        )
    if mode == "reflect" and not is_static(size, width):
        # JAX's symbolic arithmetic takes minutes to count whole periods of this length.
        length = _period(size, mode)
        phase = (indices(width) + (-width if low else size)) % length
        return jnp.take(x, jnp.minimum(phase, length - phase), position, mode="clip")
    period = x
    if mode != "wrap":
        inner = cut(x, position, skipped, max_size(size - 2 * skipped, 0))
        period = jnp.concatenate([x, jnp.flip(inner, position)], position)
    length = period.shape[position]
    copies = ceil_div(width, length) + 1
    shape = replaced(period.shape, position, copies, length)
    periods = join_axes(jnp.broadcast_to(jnp.expand_dims(period, position), shape), position)
    return cut(periods, position, copies * length - width if low else size, width)


def with_border(x: jax.Array, position: int, axis: FixedAxis) -> tuple[jax.Array, FixedAxis]:
    """Concatenates the borders onto `x`, and returns it with the same windows over the result."""
    low, high = (max_size(pad, 0) for pad in (axis.pad_low, axis.pad_high))
    before = _border(x, position, low, axis.pad_mode, low=True)
    after = _border(x, position, high, axis.pad_mode, low=False)
    x = jnp.concatenate([before, x, after], position)
    return x, dataclasses.replace(
        axis,
        size=x.shape[position],
        pad_low=axis.pad_low - low,
        pad_high=axis.pad_high - high,
        pad_mode="constant",
    )


def _taps_before(axis: FixedAxis, position: int) -> np.ndarray:
    """For each window, how many of its taps lie before index `position` of the unpadded axis."""
    starts = axis.start_of(np.arange(axis.windows))
    position = min(position, axis.size + axis.pad_high)
    return ceil_div(position - starts, axis.dilation).clip(0, axis.window)


def _times(x: jax.Array, weights: np.ndarray) -> jax.Array:
    return jnp.where(weights != 0, x, 0) * weights.astype(x.dtype)


def _listed_sums(x: jax.Array, position: int, axis: FixedAxis, weights: np.ndarray) -> jax.Array:
    """Picks the cell of each tap by its index. `weights` has a row of taps for each window."""
    starts = axis.start_of(np.arange(axis.windows))[:, None]
    cells = starts + np.arange(weights.shape[1]) * axis.dilation
    if axis.pad_mode != "edge":
        cells %= _period(axis.size, axis.pad_mode)
        cells = np.where(
            cells < axis.size,
            cells,
            mirrored(cells - _period(axis.size, axis.pad_mode), 0, axis.pad_mode),
        )
    taps = jnp.take(x, cells.clip(0, axis.size - 1), position, mode="clip")
    return _times(taps, along(weights, position, x.ndim)).sum(position + 1)


def _edge_sums(pool: Pool, x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """Window sums with "edge" padding, without building the border.

    They are the sums with zero padding, plus each end cell times the number of taps that repeat it.
    """
    plain = dataclasses.replace(axis, pad_mode="constant")
    y = pool(x, Pooling((position,), (plain,), divisor=1.0))
    past_the_end = _taps_before(axis, axis.size + axis.pad_high) - _taps_before(axis, axis.size)
    for cell, counts in (0, _taps_before(axis, 0)), (axis.size - 1, past_the_end):
        y += _times(cut(x, position, cell, 1), along(counts, position, x.ndim))
    return y


def _periodic_sums(pool: Pool, x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """Window sums with "wrap", "reflect" or "symmetric" padding, which may span many periods.

    A window's taps repeat in a cycle, so one cycle is summed and multiplied by the number of
    cycles.
    """
    period = _period(axis.size, axis.pad_mode)
    cycle = min(axis.window, period // math.gcd(period, axis.dilation))  # taps that can differ

    def first(taps: int, windows: int = axis.windows, skipped: int = 0) -> jax.Array:
        pad_low = (axis.pad_low - skipped * axis.stride) % period
        part = dataclasses.replace(axis, window=taps, windows=windows, pad_low=pad_low)
        part = dataclasses.replace(part, pad_high=part.span - part.pad_low - part.size)
        return _periodic_sums(pool, x, position, part)

    if cycle < axis.window and axis.overhangs(True) != (0, 0):  # ceil mode cuts the last one short
        whole = axis.windows - 1
        last = first(int(_taps_before(axis, axis.size + axis.pad_high)[-1]), 1, whole)
        return jnp.concatenate([first(axis.window, whole), last], position) if whole else last
    if cycle < axis.window:
        cycles, rest = divmod(axis.window, cycle)
        return first(cycle) * cycles + first(rest) if rest else first(cycle) * cycles
    return _tap_by_tap(pool, x, position, axis)


def _tap_by_tap(pool: Pool, x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """Sums every tap, with borders of any width. It writes them out, or lists the taps if fewer."""
    if axis.windows * axis.window >= axis.pad_low + axis.size + axis.pad_high:
        x, axis = with_border(x, position, axis)
        return pool(x, Pooling((position,), (axis,), divisor=1.0))
    is_read = np.arange(axis.window) < _taps_before(axis, axis.size + axis.pad_high)[:, None]
    return _listed_sums(x, position, axis, is_read * np.array(axis.taps or 1))


def _pool_padded(pool: Pool, x: jax.Array, pooling: Pooling, *, exact: bool) -> jax.Array:
    """Concatenates the borders onto `x` and pools the result. XLA can fuse the two steps.

    Borders at least as wide as their axis would multiply the array's size for each such axis. So
    those axes are summed first, one at a time.
    """
    wide = {
        position: axis
        for position, axis in pooling.bordered_axes().items()
        if axis.is_static and max(axis.pad_low, axis.pad_high) >= axis.size
    }
    y, rest = widen(x) if wide else x, pooling
    for position, axis in shrinking_first(wide.items()):
        of_boxes = _edge_sums if axis.pad_mode == "edge" else _periodic_sums
        y = (_tap_by_tap if axis.taps else of_boxes)(pool, y, position, axis)
        rest = rest.with_axis(position, FixedAxis.tiled(axis.windows, 1)).undivided()
    for position, axis in rest.bordered_axes().items():
        y, padded = with_border(y, position, axis)
        rest = rest.with_axis(position, padded)
    y = pool(y, rest)
    return division.divide(y, pooling, exact=exact) if wide else y


def written_out(request: Request) -> ArrayFunction | None:
    pooling = request.pooling
    in_kernels = request.uses_kernels and request.platform.takes_borders
    if not pooling.bordered_axes() or (in_kernels and fits_custom_call(pooling)):
        return None

    def forward(x: jax.Array) -> jax.Array:
        # The transpose adds each border's cotangent to the cells that it repeats. Widening keeps
        # those sums out of half precision.
        x = widen(x) if request.backward else x
        y = _pool_padded(request.pool, x, pooling, exact=request.xla_divides)
        return y.astype(request.result.dtype)

    return request.directed(forward)
