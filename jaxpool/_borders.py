"""Borders other than zeros, as poolings with zero padding."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxpool._geometry import FixedAxis, PadMode, Pooling, Size, at_most, ceil_div, max_size
from jaxpool._slicing import cut, repeat, replaced, unfold

Pool = Callable[[jax.Array, Pooling], jax.Array]


def bordered_axes(pooling: Pooling) -> dict[int, FixedAxis]:
    return {p: axis for p, axis in pooling.fixed_axes().items() if axis.pad_mode != "constant"}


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
    period = x
    if mode != "wrap":
        mirrored = cut(x, position, skipped, max_size(size - 2 * skipped, 0))
        period = jnp.concatenate([x, jnp.flip(mirrored, position)], position)
    length = period.shape[position]
    copies = ceil_div(width, length) + 1
    shape = replaced(period.shape, position, copies, length)
    periods = unfold(jnp.broadcast_to(jnp.expand_dims(period, position), shape), position)
    return cut(periods, position, copies * length - width if low else size, width)


def pool_padded(pool: Pool, x: jax.Array, pooling: Pooling) -> jax.Array:
    """Writes out the borders of the whole array. XLA can fuse that into its own pooling."""
    for position, axis in bordered_axes(pooling).items():
        low, high = (max_size(pad, 0) for pad in (axis.pad_low, axis.pad_high))
        before = _border(x, position, low, axis.pad_mode, low=True)
        after = _border(x, position, high, axis.pad_mode, low=False)
        x = jnp.concatenate([before, x, after], position)
        padded = dataclasses.replace(
            axis,
            size=x.shape[position],
            pad_low=axis.pad_low - low,
            pad_high=axis.pad_high - high,
            pad_mode="constant",
        )
        pooling = pooling.with_axis(position, padded)
    return pool(x, pooling)


def pool_by_rims(pool: Pool, x: jax.Array, pooling: Pooling) -> jax.Array:
    """Pools with zero padding, and then redoes the few windows that reach into the borders.

    Padding the whole array would take longer than a custom call takes to pool it.
    """
    bordered = bordered_axes(pooling)
    if not all(a.is_static and 4 * _rim_width(a) <= a.size for a in bordered.values()):
        return pool_padded(pool, x, pooling)
    zero_padded = pooling
    for position, axis in bordered.items():
        zero_padded = zero_padded.with_axis(
            position, dataclasses.replace(axis, pad_mode="constant")
        )
    y = pool(x, zero_padded)
    for position, axis in bordered.items():
        y = _redo_rim(pool, y, x, pooling, position, axis)
    return y


def _rim_width(axis: FixedAxis) -> int:
    """The cells at either end that the borders repeat, or that windows in the borders read."""
    return axis.extent + axis.stride + max(abs(axis.pad_low), abs(axis.pad_high))


def _redo_rim(
    pool: Pool, y: jax.Array, x: jax.Array, pooling: Pooling, position: int, axis: FixedAxis
) -> jax.Array:
    width = _rim_width(axis)
    # Cutting whole strides out of the middle leaves the windows at both ends as they are.
    skipped = (axis.size - 2 * width) // axis.stride
    resumed = width + skipped * axis.stride
    ends = cut(x, position, 0, width), cut(x, position, resumed, axis.size - resumed)
    rim = jnp.concatenate(ends, position)
    short = dataclasses.replace(axis, size=rim.shape[position], windows=axis.windows - skipped)
    redone = pool_padded(pool, rim, pooling.with_axis(position, short))

    head, tail = (ceil_div(side, axis.stride) for side in axis.overhangs(count_include_pad=False))
    y = lax.dynamic_update_slice_in_dim(y, cut(redone, position, 0, head), 0, position)
    last = cut(redone, position, short.windows - tail, tail)
    return lax.dynamic_update_slice_in_dim(y, last, axis.windows - tail, position)
