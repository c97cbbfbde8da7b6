"""Linear operations along one axis of an array, for static and symbolic sizes alike.

They avoid interior padding, which XLA's partitioner miscompiles along a sharded axis. They also
avoid strided slices, because JAX transposes those into interior padding.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._core.geometry import Axis, FixedAxis, Size, is_static, max_size

Indices = Any  # an integer array: NumPy's while tracing, or JAX's at run time


def replaced(values: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    return (*values[:position], *new, *values[position + 1 :])


def along(vector: Indices, position: int, rank: int) -> Indices:
    """Reshapes `vector` to broadcast against axis `position` of an array with `rank` axes."""
    return vector.reshape(replaced((1,) * rank, position, *vector.shape))


def fits_table(entries: int) -> bool:
    """Whether a table is small enough to compute with NumPy while tracing.

    A constant table saves a kernel at run time, but slows compilation.
    """
    return entries <= 4096


def check_indexable(size: Size) -> None:
    if is_static(size) and size > np.iinfo(jnp.result_type(int)).max:
        raise ValueError(f"XLA operations need jax_enable_x64 to index an axis of {size} cells")


def indices(size: Size) -> jax.Array:
    check_indexable(size)
    return lax.iota(jnp.result_type(int), size)


def window_indices(axis: Axis) -> Indices:
    """The index of each window, from NumPy if tables that are made from them will be small."""
    tabulated = axis.is_static and fits_table(axis.windows)
    return np.arange(axis.windows) if tabulated else indices(axis.windows)


def cut(x: jax.Array, position: int, begin: Size, length: Size) -> jax.Array:
    """The `length` cells from `begin` on, with zeros wherever that range lies outside `x`."""
    size = x.shape[position]
    low, high = -begin, begin + length - size
    if is_static(size, begin, length):
        first, end = (min(max(edge, 0), size) for edge in (begin, begin + length))
        x = x if end - first == size else lax.slice_in_dim(x, first, end, axis=position)
        low = min(max(low, 0), length)
        high = length - low - (end - first)
    if (low, high) == (0, 0):
        return x
    return lax.pad(
        x, np.zeros((), x.dtype), replaced([(0, 0, 0)] * x.ndim, position, (low, high, 0))
    )


def cropped(x: jax.Array, position: int, axis: FixedAxis) -> jax.Array:
    """`x` without the cells that a negative `pad_high` crops."""
    return cut(x, position, 0, max_size(axis.data_end, 0))


def split_axis(x: jax.Array, position: int, begin: Size, rows: Size, length: Size) -> jax.Array:
    """The cells from `begin` on, as two axes of sizes `rows` and `length`."""
    x = cut(x, position, begin, rows * length)
    return x.reshape(replaced(x.shape, position, rows, length))


def join_axes(x: jax.Array, position: int) -> jax.Array:
    """Joins axis `position` and the next."""
    rows, length = x.shape[position : position + 2]
    return x.reshape((*x.shape[:position], rows * length, *x.shape[position + 2 :]))


def every(x: jax.Array, position: int, begin: Size, count: Size, step: int) -> jax.Array:
    """The `count` cells at begin, begin + step, ..."""
    return lax.index_in_dim(
        split_axis(x, position, begin, count, step), 0, position + 1, keepdims=False
    )


def repeat(x: jax.Array, position: int, copies: Size, step: Size) -> jax.Array:
    """Replaces each cell with `step` cells: `copies` copies of it, followed by zeros."""
    shape = replaced(x.shape, position, x.shape[position], copies)
    x = jnp.broadcast_to(jnp.expand_dims(x, position + 1), shape)
    return join_axes(cut(x, position + 1, 0, step), position)
