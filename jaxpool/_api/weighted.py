"""Weighted and masked means over sliding windows."""

from typing import Any, Literal

import jax
import numpy as np

from jaxpool._api import weight_operands
from jaxpool._api.arguments import (
    LIMIT,
    Call,
    Ints,
    Padding,
    PadModes,
    WindowShape,
)
from jaxpool._api.arrays import ArrayLike, ArrayOrList
from jaxpool._api.windows import fixed_pooling
from jaxpool._core.dtypes import sum_dtype
from jaxpool._core.geometry import Pooling, Size


def weighted_avg_pool(
    inputs: ArrayLike,
    weights: ArrayOrList,
    window_shape: WindowShape,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    pad_mode: PadModes = "constant",
    min_count: int = 1,
    fill_value: ArrayOrList = float("nan"),
    implementation: str | None = None,
) -> jax.Array:
    """Gives sum(weights * inputs) / sum(weights) over each window, differentiably in both.

    A cell of weight 0 has no effect, even if it is NaN, and zero padding has weight 0. The taps of
    a `Window` multiply the weights. Arguments not listed here are those of `avg_pool`.

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      weights: real numbers that broadcast to `inputs`.
      min_count: the fewest cells of nonzero weight that give a window a value.
      fill_value: the result of the other windows, and of those whose weights sum to 0. Their
        gradient is zero.

    Returns:
      An array of the shape and dtype that `avg_pool` would give.

    Examples:
      >>> weighted_avg_pool(jnp.array([1, 2, 3, 5]), [3, 1, 0, 2], 2, 2, axes=0).tolist()
      [1.25, 5.0]
    """
    return _weighted_pool(
        inputs,
        "weights",
        weights,
        min_count,
        fill_value,
        implementation,
        window_shape=window_shape,
        strides=strides,
        padding=padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        pad_mode=pad_mode,
    )


def masked_avg_pool(
    inputs: ArrayLike,
    mask: ArrayOrList,
    window_shape: WindowShape,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    pad_mode: PadModes = "constant",
    min_count: int = 1,
    fill_value: ArrayOrList = float("nan"),
    implementation: str | None = None,
) -> jax.Array:
    """Averages the cells of each window whose mask is true.

    This is `weighted_avg_pool` with boolean weights. Other cells have no effect, even if they are
    NaN, and zero padding is masked out. Arguments not listed here are those of `avg_pool`.

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      mask: an array that broadcasts to `inputs`. Numbers are true unless zero, never weights.
      min_count: the fewest true cells that give a window a value.
      fill_value: the result of the other windows, whose gradient is zero.

    Returns:
      An array of the shape and dtype that `avg_pool` would give.

    Examples:
      >>> x = jnp.array([1, jnp.nan, 3, 5, jnp.nan, jnp.nan])
      >>> masked_avg_pool(x, ~jnp.isnan(x), 2, 2, axes=0).tolist()
      [1.0, 4.0, nan]
    """
    return _weighted_pool(
        inputs,
        "mask",
        mask,
        min_count,
        fill_value,
        implementation,
        window_shape=window_shape,
        strides=strides,
        padding=padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        pad_mode=pad_mode,
    )


def _weighted_pool(
    inputs: ArrayLike,
    name: Literal["mask", "weights"],
    weights: ArrayOrList,
    min_count: int,
    fill_value: ArrayOrList,
    implementation: str | None,
    **windows: Any,
) -> jax.Array:
    call = Call(inputs)
    sums = fixed_pooling(call, **windows, only_sums=True)
    least = call.integer("min_count", min_count, min_count, minimum=1)
    if least >= LIMIT:
        call.refuse("min_count", min_count, "must stay below 2**31")

    dtype, is_mask = sum_dtype(call.dtype), name == "mask"
    w = call.array(name, weights, is_real=not is_mask)
    if not is_mask and _are_meant_as_taps(w.shape, len(call.shape), sums):
        reason = (
            "varies along no pooled axis, so the weights would cancel. For taps, pass "
            "jaxpool.Window(weights) in avg_pool's window_shape"
        )
        call.refuse("weights.shape", w.shape, reason)
    if not _broadcasts(w.shape, call.shape):
        call.refuse(f"{name}.shape", w.shape, "does not broadcast to inputs")
    fill = call.array("fill_value", fill_value, is_real=dtype.kind != "c")
    if not _broadcasts(fill.shape, shape := sums.result_shape(call.shape, backward=False)):
        call.refuse("fill_value.shape", fill.shape, f"does not broadcast to the result's {shape}")
    # Convert NumPy operands here. Without x64, JAX would narrow them to 32 bits first, which can
    # turn nonzero numbers into zeros.
    if isinstance(w, np.ndarray):
        w = w.astype(bool) if is_mask else weight_operands.narrowed(w, np.finfo(dtype).dtype)
    if isinstance(fill, np.ndarray):
        fill = fill.astype(dtype)
    chosen = call.implementation(implementation)
    return weight_operands.weighted_means(call.inputs, w, fill, sums, is_mask, least, chosen)


def _are_meant_as_taps(shape: tuple[Size, ...], rank: int, pooling: Pooling) -> bool:
    """Whether weights are one row as long as a window, along a last axis that is not pooled."""
    *leading, length = shape or (1,)
    sizes = [axis.window for axis in pooling.fixed_axes().values()]
    is_row = length != 1 and all(size == 1 for size in leading)
    return is_row and length in sizes and rank - 1 not in pooling.positions


def _broadcasts(shape: tuple[Size, ...], full: tuple[Size, ...]) -> bool:
    pairs = zip(shape[::-1], full[::-1], strict=False)
    return len(shape) <= len(full) and all(size in (1, whole) for size, whole in pairs)
