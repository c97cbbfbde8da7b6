"""Sums over adaptive windows, and means by area, in plain XLA operations."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._core.floats import Unbounded, exact_quotient, power_of_two
from jaxpool._core.geometry import AdaptiveAxis, Size, ceil_div, is_static, min_size
from jaxpool._core.slicing import (
    Indices,
    along,
    check_indexable,
    indices,
    join_axes,
    split_axis,
    window_indices,
)

# Windows of up to this many taps use a gather for each tap, which XLA fuses with neighbouring
# operations. Longer ones use one gather and a reduction, which it does not.
_MOST_UNROLLED_TAPS = 5


def _split(axis: AdaptiveAxis) -> tuple[Size, AdaptiveAxis]:
    """Splits `axis` into equal groups that no window straddles: their count, and one group.

    Shards that hold whole groups need no cells from each other.
    """
    group = AdaptiveAxis(*axis.lengths, axis.by_area)
    return axis.size // group.size if axis.is_static else 1, group


def _scaled(i: Indices, axis: AdaptiveAxis) -> tuple[Indices, Indices]:
    """divmod(i * size, windows) for i <= windows, correct even where i * size would overflow."""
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
    """The range [first, end) of cells in each of the windows `i`."""
    end, rest = _scaled(i + 1, axis)
    return _scaled(i, axis)[0], end + rest.clip(max=1)


def _overlaps(i: Indices, axis: AdaptiveAxis, is_first: Indices, is_last: Indices) -> jax.Array:
    """The overlap of one cell with each of the windows `i`, where a whole cell is `axis.windows`.

    `is_first` and `is_last` say whether the cell is the window's first or last. Only those two can
    lie partly outside it.
    """
    before, within = _scaled(i, axis)[1], _scaled(i + 1, axis)[1]
    upto = jnp.where(is_last & (within > 0), within, axis.windows)
    return upto - jnp.where(is_first, before, 0)


def counts(i: Indices, axis: AdaptiveAxis) -> Indices:
    """The number of cells in the windows `i`."""
    group = _split(axis)[1]
    first, end = _bounds(i % group.windows, group)
    return end - first


def _reduced(
    x: jax.Array,
    position: int,
    axis: AdaptiveAxis,
    term: Callable[[jax.Array, jax.Array, jax.Array | int], jax.Array],
) -> jax.Array:
    """Each window's sum of term(cell, the window's first cell, the cell's overlap)."""
    groups, group = _split(axis)
    grouped = split_axis(x, position, 0, groups, group.size)
    if group.windows == 1:
        terms = term(grouped, lax.slice_in_dim(grouped, 0, 1, axis=position + 1), 1)
        return terms.sum(position + 1)
    check_indexable(group.size)
    windows = window_indices(group)

    def take(i: Indices, tap: Indices) -> jax.Array:
        first, end = _bounds(i, group)
        cells, firsts = (
            jnp.take(grouped, j, position + 1, mode="clip") for j in (first + tap, first)
        )
        overlaps: Indices = 1
        if group.by_area:
            overlaps = _overlaps(i, group, tap == 0, first + tap == end - 1).astype(x.dtype)
            overlaps = along(overlaps, position + 1, grouped.ndim)
        inside = along(first + tap < end, position + 1, grouped.ndim)
        return jnp.where(inside, term(cells, firsts, overlaps), 0)

    longest = ceil_div(group.size - 1, group.windows) + 1
    if is_static(longest) and longest <= _MOST_UNROLLED_TAPS:
        total = functools.reduce(lax.add, (take(windows, tap) for tap in range(longest)))
    else:
        total = take(windows[:, None], indices(longest)[None, :]).sum(position + 2)
    return join_axes(total, position)


def _transposed(axis: AdaptiveAxis) -> AdaptiveAxis:
    """The axis with cells and windows swapped, whose sums are the transpose of those of `axis`.

    Window i of `axis` holds cell j exactly when window j of the result holds cell i.
    """
    return AdaptiveAxis(axis.windows, axis.size, axis.by_area)


def sums(x: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    return _reduced(x, position, axis, lambda cells, *_: cells)


def spread(g: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    """The transpose of `sums`."""
    return sums(g, position, _transposed(axis))


def _by_overlaps(x: jax.Array, position: int, axis: AdaptiveAxis, divisor: Size) -> jax.Array:
    # A power of two scales the overlaps to 1 or less, so that a weighted sum overflows only where
    # the plain sum of the cells' magnitudes would.
    largest, total = (jnp.asarray(n, x.dtype) for n in (min_size(*axis.lengths), divisor))
    unit = power_of_two(-Unbounded.of(2 * largest - 1).exponent, x.dtype)
    weighted = _reduced(x, position, axis, lambda cells, _, overlaps: cells * (overlaps * unit))
    return exact_quotient(weighted, total * unit)


def area_means(x: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    """Means weighted by overlap, along one axis.

    A window whose cells are all equal gives exactly that value, however the platform rounds.
    """
    unlike = _reduced(x, position, axis, lambda cells, first, _: (cells != first).astype(x.dtype))
    groups, group = _split(axis)
    starts = _bounds(window_indices(group), group)[0]
    firsts = jnp.take(
        split_axis(x, position, 0, groups, group.size), starts, position + 1, mode="clip"
    )
    means = _by_overlaps(x, position, axis, axis.lengths[0])
    return jnp.where(unlike == 0, join_axes(firsts, position), means)


def area_spread(g: jax.Array, position: int, axis: AdaptiveAxis) -> jax.Array:
    """The transpose of `area_means`."""
    return _by_overlaps(g, position, _transposed(axis), axis.lengths[0])
