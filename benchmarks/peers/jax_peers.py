"""The ways to pool in plain JAX, each in its best form."""

import functools
import math
from collections.abc import Callable

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.harness.workloads import Row

Pool = Callable[[jax.Array], jax.Array]


def _scale(row: Row) -> np.ndarray:
    """The precomputed reciprocal of the divisor: one number, if all windows share it."""
    counts = []
    for n, m, k, s, p in zip(
        row.size, row.pooled_size, row.window, row.strides, row.pads, strict=True
    ):
        starts, margin = np.arange(m) * s - p, p * row.count_include_pad
        counts.append(np.minimum(starts + k, n + margin) - np.maximum(starts, -margin))
    scale = 1 / functools.reduce(np.multiply.outer, counts)
    if scale.min() == scale.max():
        return np.array(scale.max())
    return scale.reshape(row.shape_with(row.pooled_size, 1, 1))


def _window_sums(x: jax.Array, row: Row, along: list[int]) -> jax.Array:
    window, strides, pads = [1] * x.ndim, [1] * x.ndim, [(0, 0)] * x.ndim
    for i in along:
        axis = row.axes[i]
        window[axis], strides[axis], pads[axis] = (
            row.window[i],
            row.strides[i],
            row.pads_with_overhang[i],
        )
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, window, strides, pads)


def _reduce_window(row: Row, x: jax.Array) -> jax.Array:
    return _window_sums(x, row, list(range(len(row.size)))) * _scale(row).astype(x.dtype)


def _reduce_window_per_axis(row: Row, x: jax.Array) -> jax.Array:
    for i in range(len(row.size)):
        x = _window_sums(x, row, [i])
    return x * _scale(row).astype(x.dtype)


def _reshape_mean(row: Row, x: jax.Array) -> jax.Array:
    """For windows that do not overlap. Cells left over are cropped, or padded in ceil mode."""
    pads, split = [(0, 0, 0)] * x.ndim, []
    for axis, m, k, p in zip(row.axes, row.pooled_size, row.window, row.pads, strict=True):
        pads[axis] = p, m * k - p - x.shape[axis], 0
        split += [m, k]
    x = lax.pad(x, np.zeros((), x.dtype), pads).reshape(
        row.shape_with(split, row.batch, row.channels)
    )
    sums = x.sum([row.axes[0] + 2 * i + 1 for i in range(len(row.size))])
    return sums * _scale(row).astype(x.dtype)


def _shifted_slices(row: Row, x: jax.Array, barriers: bool = False) -> jax.Array:
    """With no barrier between the axes, XLA sums one axis again for each tap of the next."""
    for axis, m, k, s, pad in zip(
        row.axes, row.pooled_size, row.window, row.strides, row.pads_with_overhang, strict=True
    ):
        if barriers and axis != row.axes[0]:
            x = lax.optimization_barrier(x)
        x = jnp.pad(x, [pad if a == axis else (0, 0) for a in range(x.ndim)])
        taps = [lax.slice_in_dim(x, t, t + (m - 1) * s + 1, s, axis) for t in range(k)]
        x = functools.reduce(lax.add, taps)
    return x * _scale(row).astype(x.dtype)


def _cumulative_sums(row: Row, x: jax.Array) -> jax.Array:
    """For stride 1: a window's sum is the difference of two running totals."""
    for axis, m, k, (low, high) in zip(
        row.axes, row.pooled_size, row.window, row.pads_with_overhang, strict=True
    ):
        x = jnp.pad(x, [(low + 1, high) if a == axis else (0, 0) for a in range(x.ndim)])
        totals = jnp.cumsum(x, axis)
        x = lax.slice_in_dim(totals, k, k + m, 1, axis) - lax.slice_in_dim(totals, 0, m, 1, axis)
    return x * _scale(row).astype(x.dtype)


def _matmul(row: Row, x: jax.Array) -> jax.Array:
    for axis, n, m in zip(row.axes, row.size, row.adaptive, strict=True):
        matrix = np.zeros((m, n), np.float32)
        for i in range(m):
            first, end = i * n // m, -(-(i + 1) * n // m)
            matrix[i, first:end] = 1 / (end - first)
        names = "abcde"[: x.ndim]
        formula = f"{names},z{names[axis]}->{names.replace(names[axis], 'z')}"
        x = jnp.einsum(formula, x, matrix.astype(x.dtype), precision="highest")
    return x


def flax_form(row: Row, x: jax.Array) -> jax.Array:
    y = flax.linen.avg_pool(
        x if row.channels_last else x.reshape(-1, *row.size, 1),
        row.window,
        row.strides,
        row.pads_with_overhang,
        row.count_include_pad,
    )
    return y.reshape(row.pooled_shape).astype(x.dtype)


def _in_float32(pool: Pool, x: jax.Array) -> jax.Array:
    return pool(x.astype(jnp.float32)).astype(x.dtype)


def forms(row: Row) -> dict[str, Pool]:
    """The forward functions that apply to `row`, by name."""
    found: dict[str, Pool] = {}
    if row.adaptive and max(n * m for n, m in zip(row.size, row.adaptive, strict=True)) < 1e7:
        found["matmul"] = functools.partial(_matmul, row)
    row = row.as_fixed()
    if not row.adaptive:
        whole = row.window == row.size
        # On a whole axis the gradient of reduce_window costs the square of its length.
        if math.prod(row.window) <= (100 if whole else 1000):
            found["reduce_window"] = functools.partial(_reduce_window, row)
        if len(row.size) > 1 and max(row.window) <= 200:
            found["reduce_window per axis"] = functools.partial(_reduce_window_per_axis, row)
        if row.window == row.strides:
            found["reshape and mean"] = functools.partial(_reshape_mean, row)
        if max(row.window) <= 31 and not whole:
            found["shifted slices"] = functools.partial(_shifted_slices, row)
            if len(row.size) > 1:
                found["slices with a barrier"] = functools.partial(
                    _shifted_slices, row, barriers=True
                )
        if max(row.strides) == 1 and max(row.window) >= 7 and not whole:
            found["cumulative sums"] = functools.partial(_cumulative_sums, row)
    # XLA takes minutes to fold Flax's divisor for a large window that leaves out the padding.
    compiles = row.count_include_pad or math.prod(row.window + row.size) < 1e6
    if "reduce_window" in found and compiles and not row.ceil_mode:
        found["flax"] = functools.partial(flax_form, row)
    if row.dtype != "float32":  # summing in half precision may be too wrong to count
        found |= {f"{k}, in float32": functools.partial(_in_float32, f) for k, f in found.items()}
    return found


def in_direction(row: Row, pool: Pool) -> Pool:
    """`pool` or its VJP, jitted. The VJP takes the cotangent alone."""
    if not row.backward:
        return jax.jit(pool)
    return jax.jit(lambda g: jax.vjp(pool, jnp.zeros(row.shape, row.dtype))[1](g)[0])
