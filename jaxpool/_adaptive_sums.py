"""Sums over adaptive windows in plain XLA operations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._geometry import AdaptiveAxis, Size, ceil_div, is_static
from jaxpool._slicing import Indices, along, check_indexable, fits_table, fold, indices, unfold

_MOST_UNROLLED_TAPS = 5  # XLA fuses a gather for each tap with its neighbours, but not a reduction


def _split(axis: AdaptiveAxis) -> tuple[Size, AdaptiveAxis]:
    """The axis as equal groups that no window straddles. Shards of it need no exchange."""
    group = AdaptiveAxis(*axis.lengths, axis.by_area)
    return axis.size // group.size if axis.is_static else 1, group


def _scaled(i: Indices, axis: AdaptiveAxis) -> tuple[Indices, Indices]:
    """divmod(i * size, windows) for i <= windows, though the product may overflow."""
    if isinstance(i, np.ndarray):
        return np.divmod(i * axis.size, axis.windows)
    whole, part = (jnp.asarray(n, i.dtype) for n in divmod(axis.size, axis.windows))
    windows, bits = jnp.asarray(axis.windows, i.dtype), jnp.iinfo(i.dtype).bits - 1
    if is_static(axis.windows) and axis.windows**2 < 2**bits:
        return i * whole + lax.div(i * part, windows), lax.rem(i * part, windows)

    def add(quotient: jax.Array, rest: jax.Array, term: jax.Array) -> tuple[jax.Array, jax.Array]:
        carries = rest >= windows - term
        rest += jnp.where(carries, term - windows, term)
        return jnp.where(carries, quotient + 1, quotient), rest

    def double_and_add(step: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        quotient, rest = state
        return add(*add(2 * quotient, rest, rest), (i >> (bits - 1 - step) & 1) * part)

    quotient, rest = lax.fori_loop(0, bits, double_and_add, (jnp.zeros_like(i),) * 2)
    return i * whole + quotient, rest


def _bounds(i: Indices, axis: AdaptiveAxis) -> tuple[Indices, Indices]:
    """The first cell and the end of the windows `i`."""
    end, rest = _scaled(i + 1, axis)
    return _scaled(i, axis)[0], end + rest.clip(max=1)


def _overlaps(i: Indices, axis: AdaptiveAxis, is_first: Indices, is_last: Indices) -> jax.Array:
    """Of some cell with the windows `i`. Only their first and their last cell can stick out."""
    before, within = _scaled(i, axis)[1], _scaled(i + 1, axis)[1]
    upto = jnp.where(is_last & (within > 0), within, axis.windows)
    return upto - jnp.where(is_first, before, 0)


def counts(i: Indices, axis: AdaptiveAxis) -> Indices:
    """The number of cells in the windows `i`."""
    group = _split(axis)[1]
    first, end = _bounds(i % group.windows, group)
    return end - first


def sums(x: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    groups, group = _split(axis)
    grouped = fold(x, position, 0, groups, group.size)
    if group.windows == 1:
        return grouped.sum(position + 1)
    check_indexable(group.size)
    tabulated = group.is_static and fits_table(group.windows)
    windows = np.arange(group.windows) if tabulated else indices(group.windows)

    def take(i: Indices, tap: Indices) -> jax.Array:
        first, end = _bounds(i, group)
        cells = jnp.take(grouped, first + tap, position + 1, mode="clip")
        if group.by_area:
            overlaps = _overlaps(i, group, tap == 0, first + tap == end - 1).astype(x.dtype)
            cells *= along(overlaps, position + 1, grouped.ndim)
        return jnp.where(along(first + tap < end, position + 1, grouped.ndim), cells, 0)

    longest = ceil_div(group.size - 1, group.windows) + 1
    if is_static(longest) and longest <= _MOST_UNROLLED_TAPS:
        total = functools.reduce(lax.add, (take(windows, tap) for tap in range(longest)))
    else:
        total = take(windows[:, None], indices(longest)[None, :]).sum(position + 2)
    return unfold(total, position)


def spread(g: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    """The transpose of `sums`: window i holds cell j exactly when j, as a window, would hold i."""
    return sums(g, position, AdaptiveAxis(axis.windows, axis.size, axis.by_area))
