"""Sums over tapered windows in plain XLA operations, and their transposes.

Each tap reads a shifted copy of the array. A few are written out, which XLA fuses into one pass.
More go through a loop, so that compiling takes no longer for a long window.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._core.geometry import FixedAxis, Size, is_static, max_size
from jaxpool._core.slicing import along, cropped, cut, every, indices, repeat

_MOST_WRITTEN_TAPS = 32
_TAPS_PER_TURN = 8  # each turn of the loop reads and writes the sums once
_MOST_TURNS = 32  # loops are nested beyond this, so that no sum is a long chain
_MOST_PADDED = 4  # times the array's size, up to which padding is written out

# Gives the cell that each result reads, for a tap at this offset. The offset may be traced.
type _Reader = Callable[[int | jax.Array], jax.Array]


def _weighted_sum(read: _Reader, axis: FixedAxis, dtype: np.dtype) -> jax.Array:
    """Adds up what the taps read. Taps of 0 are left out, so that they never meet a NaN."""
    (used,) = np.nonzero(axis.taps or ())
    offsets, weights = used * axis.dilation, np.array(axis.taps)[used].astype(dtype)
    if not used.size:
        return jnp.zeros_like(read(0))
    if used.size <= _MOST_WRITTEN_TAPS:
        terms = (
            read(int(offset)) * weight for offset, weight in zip(offsets, weights, strict=True)
        )
        return functools.reduce(lax.add, terms)

    def total(offsets: jax.Array, weights: jax.Array) -> jax.Array:
        if offsets.ndim == 1:
            pairs = zip(offsets, weights, strict=True)
            return functools.reduce(lax.add, (jnp.where(w != 0, read(o), 0) * w for o, w in pairs))
        zeros = jnp.zeros_like(read(0))
        return lax.scan(lambda y, part: (y + total(*part), None), zeros, (offsets, weights))[0]

    turns = -(-used.size // _TAPS_PER_TURN)
    depth = next(d for d in range(1, 9) if _MOST_TURNS**d >= turns)
    shape = (*[int(np.ceil(turns ** (1 / depth)))] * depth, _TAPS_PER_TURN)
    spare = (0, int(np.prod(shape)) - used.size)  # taps of 0 fill up the last turns
    return total(*(jnp.asarray(np.pad(a, spare).reshape(shape)) for a in (offsets, weights)))


def _shifted(x: jax.Array, position: int, begin: int | jax.Array, length: Size) -> jax.Array:
    if isinstance(begin, int):
        return cut(x, position, begin, length)
    return lax.dynamic_slice_in_dim(x, begin, length, position)


def _picked(x: jax.Array, position: int, cells: jax.Array, exists: jax.Array) -> jax.Array:
    return jnp.where(along(exists, position, x.ndim), jnp.take(x, cells, position, mode="clip"), 0)


def _is_mostly_padding(axis: FixedAxis) -> bool:
    """Whether a padded copy would be so large that the cells are better picked one by one."""
    most = _MOST_PADDED * max_size(axis.size, axis.windows)
    return not is_static(axis.stride) or (axis.is_static and axis.span + axis.stride > most)


def _reader(x: jax.Array, position: int, axis: FixedAxis) -> _Reader:
    def pick(offset: int | jax.Array) -> jax.Array:
        cells = axis.start_of(indices(axis.windows)) + offset
        return _picked(x, position, cells, (cells >= 0) & (cells < axis.data_end))

    if _is_mostly_padding(axis):
        return pick
    length = axis.windows * axis.stride
    padded = cut(cropped(x, position, axis), position, -axis.pad_low, length + axis.extent - 1)

    def read(offset: int | jax.Array) -> jax.Array:
        return every(
            _shifted(padded, position, offset, length), position, 0, axis.windows, axis.stride
        )

    return read


def sums_of(
    term: Callable[..., jax.Array], arrays: Sequence[jax.Array], position: int, axis: FixedAxis
) -> jax.Array:
    """The weighted sums of `term`, which is given the cell that a tap reads in each array."""
    readers = [_reader(x, position, axis) for x in arrays]
    return _weighted_sum(lambda at: term(*(read(at) for read in readers)), axis, arrays[0].dtype)


def sums(x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    return sums_of(lambda cells: cells, [x], position, axis)


def spread(g: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """The transpose of `sums`."""
    cells, last = max_size(axis.data_end, 0), axis.extent - 1

    def pick(offset: int | jax.Array) -> jax.Array:
        windows, rest = jnp.divmod(indices(cells) + axis.pad_low - offset, axis.stride)
        return _picked(
            g, position, windows, (rest == 0) & (windows >= 0) & (windows < axis.windows)
        )

    if _is_mostly_padding(axis):
        return cut(_weighted_sum(pick, axis, g.dtype), position, 0, axis.size)
    # With zeros between the windows, each cell reads the taps in reverse at stride 1.
    padded = cut(repeat(g, position, 1, axis.stride), position, axis.pad_low - last, cells + last)
    y = _weighted_sum(lambda at: _shifted(padded, position, last - at, cells), axis, g.dtype)
    return cut(y, position, 0, axis.size)
