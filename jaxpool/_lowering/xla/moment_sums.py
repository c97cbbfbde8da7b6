"""Local moments in plain XLA operations, one axis after another.

Each stage merges the moments of its taps. It finds their mean, corrects that for rounding, and then
sums the spreads about it. So nothing is subtracted from a sum of squares, and equal values give
exactly 0.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from jaxpool._core.geometry import FixedAxis, Pooling, Size, is_static, max_size, shrinking_first
from jaxpool._core.moments import SPREADS
from jaxpool._core.slicing import along, cropped, cut, indices, split_axis
from jaxpool._lowering.xla import fixed_sums, tapered_sums

_BLOCK = 16  # a longer box is made of blocks of this many taps
_MOST_GATHERED = 4  # times the axis's cells, up to which every tap of every window is written out

# The weight that counts at each place along the axis, followed by the moments there. The inputs
# themselves have only means.
type _Part = Sequence[jax.Array]
# Sums term(tap, own) over the taps of each window. `tap` is a `_Part`, and `own` holds arrays that
# have one entry for each window.
type _Total = Callable[[Callable[[_Part, _Part], jax.Array], _Part], jax.Array]


def _merged(total: _Total, inputs: int) -> _Part:
    counted = total(lambda tap, _: tap[0], ())

    def average(term: Callable[[_Part, _Part], jax.Array], *own: jax.Array) -> jax.Array:
        sums = total(lambda tap, own: jnp.where(tap[0] > 0, term(tap[1:], own), 0) * tap[0], own)
        return sums / jnp.where(counted > 0, counted, 1)

    def mean(i: int) -> jax.Array:
        rough = average(lambda tap, _: tap[i])
        finite = jnp.where(jnp.isfinite(rough), rough, 0)
        return rough + average(
            lambda tap, own: jnp.where(jnp.isfinite(tap[i]), tap[i] - own[0], 0), finite
        )

    def spread(k: int, a: int, b: int, tap: _Part, means: _Part) -> jax.Array:
        between = (tap[a] - means[a]) * (tap[b] - means[b])
        return between + tap[inputs + k] if len(tap) > inputs else between

    means = [mean(i) for i in range(inputs)]
    spreads = [
        average(functools.partial(spread, k, *pair), *means)
        for k, pair in enumerate(SPREADS[inputs])
    ]
    # Without the barrier, XLA would work a stage out again for each tap of the next.
    return [counted, *jax.lax.optimization_barrier([*means, *spreads])]


def _by_taps(part: _Part, position: int, axis: FixedAxis) -> _Total:
    axis = dataclasses.replace(axis, taps=axis.taps or (1.0,) * axis.window)
    return lambda term, own: tapered_sums.sums_of(lambda *tap: term(tap, own), part, position, axis)


def _by_reduction(part: _Part, position: int, axis: FixedAxis) -> _Total:
    """Gives the taps of a box an axis of their own."""

    def taps_of(x: jax.Array) -> jax.Array:
        if fixed_sums.is_disjoint(axis) or (axis.windows == 1 and axis.dilation == 1):
            step = axis.window if axis.windows == 1 else axis.stride
            return cut(
                split_axis(x, position, -axis.pad_low, axis.windows, step),
                position + 1,
                0,
                axis.window,
            )
        cells = (
            indices(axis.windows)[:, None] * axis.stride
            + indices(axis.window)[None] * axis.dilation
        )
        x = cut(x, position, -axis.pad_low, axis.without_padding().size)
        return jnp.take(x, cells, position, mode="clip")

    taps = [*map(taps_of, part)]
    return lambda term, own: term(taps, [jnp.expand_dims(a, position + 1) for a in own]).sum(
        position + 1
    )


def _along(part: _Part, position: int, axis: FixedAxis, inputs: int) -> _Part:
    """The moments of the windows. No tap outside `part` counts."""
    if axis.taps or (is_static(axis.window) and axis.window <= 2 * _BLOCK):
        return _merged(_by_taps(part, position, axis), inputs)
    is_sparse = axis.is_static and axis.windows * axis.window <= _MOST_GATHERED * axis.size
    if is_sparse or not is_static(axis.window, axis.stride):
        return _merged(_by_reduction(part, position, axis), inputs)

    def of(source: _Part, windows: Size, taps: int, stride: int, step: int, begin: Size) -> _Part:
        size = source[0].shape[position]
        return _along(
            source, position, FixedAxis(size, windows, taps, stride, step, -begin), inputs
        )

    (blocks, rest), length = divmod(axis.window, _BLOCK), _BLOCK * axis.dilation
    starts = axis.windows * axis.stride + (blocks - 1) * length
    fine = of(part, starts, _BLOCK, 1, axis.dilation, -axis.pad_low)
    whole = of(fine, axis.windows, blocks, axis.stride, length, 0)
    if not rest:
        return whole
    tail = of(part, axis.windows, rest, axis.stride, axis.dilation, blocks * length - axis.pad_low)
    return _merged(lambda term, own: term(whole, own) + term(tail, own), inputs)


def moments(inputs: Sequence[jax.Array], pooling: Pooling) -> Sequence[jax.Array]:
    """The moments of float32 or float64 `inputs`. The pooling has no borders."""
    found, rank = inputs, inputs[0].ndim
    for position, axis in shrinking_first(pooling.fixed_axes().items()):
        # Zero padding that counts is data, so it is written out.
        begin, end = axis.counted_range(pooling.count_include_pad)
        size = max_size(end - begin, 0)
        found = [cut(cropped(x, position, axis), position, begin, size) for x in found]
        counted = along(jnp.ones(size, found[0].dtype), position, rank)
        axis = dataclasses.replace(axis, size=size, pad_low=axis.pad_low + begin, pad_high=0)
        _, *found = _along([counted, *found], position, axis, len(inputs))
    if not pooling.axes:  # each cell is a window
        _, *found = _merged(
            lambda term, own: term([jnp.ones((), inputs[0].dtype), *inputs], own), len(inputs)
        )
    return found
