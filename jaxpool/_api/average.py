"""The public pooling functions."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._api import weight_operands
from jaxpool._api.arguments import (
    LIMIT,
    Arguments,
    Implementation,
    Ints,
    OptionalInts,
    Padding,
    PadModes,
    adaptive_pooling,
    fixed_pooling,
)
from jaxpool._api.arrays import ArrayLike, ArrayOrList
from jaxpool._core.dtypes import NATIVE_DTYPES, result_dtype, sum_dtype, widen
from jaxpool._core.geometry import Pooling, Size
from jaxpool._primitives import plain


def avg_pool(
    inputs: ArrayLike,
    window_shape: Ints,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    divisor_override: float | None = None,
    pad_mode: PadModes = "constant",
    implementation: str | None = None,
) -> jax.Array:
    """Averages `inputs` over sliding windows. The first five parameters are Flax's.

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      window_shape: the number of taps along each pooled axis. A bare int needs `axes`.
      strides: the distance between windows, for all axes or for each. The default is 1.
      padding: "VALID", "SAME", "SAME_LOWER", "CAUSAL", an int, or for each axis an int or a
        (low, high) pair. Negative padding crops.
      count_include_pad: whether padded cells count toward the divisor.
      axes: the pooled axes. Channels first is (-2, -1).
      dilation: the distance between a window's taps, for all axes or for each.
      ceil_mode: adds a last, partial window where cells would be left over.
      divisor_override: divides every window's sum by this number; 1 gives a sum pool.
      pad_mode: what padded cells hold, for all axes or for each: "constant" (zeros), "edge",
        "reflect", "symmetric" or "wrap". It does nothing without `padding`.
      implementation: "ffi" for the custom call, "xla" for plain XLA operations, or None for
        whichever makes the program faster.

    Returns:
      An array like `inputs`, with each pooled axis as long as its number of windows. Integers
      and booleans promote as in `jnp.mean`.

    Examples:
      >>> avg_pool(jnp.ones((8, 32, 32, 3)), (2, 2), strides=(2, 2)).shape
      (8, 16, 16, 3)
      >>> avg_pool(jnp.array([0, 3, 9]), 3, padding="SAME", axes=0, pad_mode="edge").tolist()
      [1.0, 4.0, 7.0]
    """
    check = Arguments(inputs)
    pooling = fixed_pooling(
        check,
        window_shape,
        strides,
        padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
        pad_mode=pad_mode,
    )
    return _pool(check.inputs, pooling, check.implementation(implementation))


def adaptive_avg_pool(
    inputs: ArrayLike,
    output_shape: OptionalInts,
    *,
    axes: Ints | None = None,
    implementation: str | None = None,
) -> jax.Array:
    """Averages `inputs` down, or up, to a given size.

    Of n cells, window i of m covers those from floor(i n / m) up to ceil((i + 1) n / m).

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      output_shape: the new size of each pooled axis; None keeps a size. A bare int needs `axes`.
      axes: the pooled axes. Channels first is (-2, -1).
      implementation: as in `avg_pool`.

    Returns:
      An array like `inputs`, with `output_shape` on the pooled axes.

    Examples:
      >>> adaptive_avg_pool(jnp.ones((8, 30, 40, 3)), (7, 7)).shape
      (8, 7, 7, 3)
      >>> adaptive_avg_pool(jnp.array([1, 2, 3, 4, 5]), 2, axes=0).tolist()
      [2.0, 4.0]
    """
    check = Arguments(inputs)
    pooling = adaptive_pooling(check, output_shape, axes)
    return _pool(check.inputs, pooling, check.implementation(implementation))


def area_resize(
    inputs: ArrayLike,
    output_shape: OptionalInts,
    *,
    axes: Ints | None = None,
    implementation: str | None = None,
) -> jax.Array:
    """Resizes `inputs`, weighting each cell by its overlap with the result's. That keeps the mean.

    Of n cells, result i of m is the mean over the real interval [i n / m, (i + 1) n / m). The
    arguments and the result's dtype are those of `adaptive_avg_pool`.

    Examples:
      >>> area_resize(jnp.ones((480, 640, 3), "uint8"), (224, 224)).shape
      (224, 224, 3)
      >>> area_resize(jnp.array([0, 3, 9]), 2, axes=0).tolist()
      [1.0, 7.0]
    """
    check = Arguments(inputs)
    pooling = adaptive_pooling(check, output_shape, axes, by_area=True)
    return _pool(check.inputs, pooling, check.implementation(implementation))


def quantized_avg_pool(
    inputs: ArrayLike,
    window_shape: Ints,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    zero_point: int = 0,
    ties: str = "even",
    implementation: str | None = None,
) -> jax.Array:
    """Averages int8 or uint8 `inputs`, and rounds exactly to the same dtype. It has no gradient.

    Each result is round(sum(q - zero_point) / divisor) + zero_point. Arguments not listed here are
    those of `avg_pool`.

    Args:
      zero_point: the number that stands for 0. Padded cells hold it.
      ties: where halves go: to "even", as in PyTorch and ONNX Runtime, or "away" from zero.

    Examples:
      >>> quantized_avg_pool(jnp.array([2, 3, 254, 255], "uint8"), 2, 2, axes=0).tolist()
      [2, 254]
    """
    check = Arguments(inputs)
    rounding = check.rounding(zero_point, ties)
    pooling = fixed_pooling(
        check,
        window_shape,
        strides,
        padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )
    pooling = dataclasses.replace(pooling, rounding=rounding)
    return _pool(check.inputs, pooling, check.implementation(implementation))


def weighted_avg_pool(
    inputs: ArrayLike,
    weights: ArrayOrList,
    window_shape: Ints,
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

    A cell of weight 0 has no effect, even if it is NaN, and zero padding has weight 0. Arguments
    not listed here are those of `avg_pool`.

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
    window_shape: Ints,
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
    check = Arguments(inputs)
    sums = fixed_pooling(check, **windows, divisor_override=1)
    least = check.integer("min_count", min_count, min_count, minimum=1)
    if least >= LIMIT:
        check.refuse("min_count", min_count, "must stay below 2**31")

    dtype, is_mask = sum_dtype(check.dtype), name == "mask"
    w = check.array(name, weights, is_real=not is_mask)
    if not _broadcasts(w.shape, check.shape):
        check.refuse(f"{name}.shape", w.shape, "does not broadcast to inputs")
    fill = check.array("fill_value", fill_value, is_real=dtype.kind != "c")
    if not _broadcasts(fill.shape, shape := sums.result_shape(check.shape, backward=False)):
        check.refuse("fill_value.shape", fill.shape, f"does not broadcast to the result's {shape}")
    # JAX would narrow the host's 64-bit numbers first, which can turn them into zeros.
    if isinstance(w, np.ndarray):
        w = w.astype(bool) if is_mask else weight_operands.narrowed(w, np.finfo(dtype).dtype)
    if isinstance(fill, np.ndarray):
        fill = fill.astype(dtype)
    chosen = check.implementation(implementation)
    return weight_operands.weighted_means(check.inputs, w, fill, sums, is_mask, least, chosen)


def _broadcasts(shape: tuple[Size, ...], full: tuple[Size, ...]) -> bool:
    pairs = zip(shape[::-1], full[::-1], strict=False)
    return len(shape) <= len(full) and all(size in (1, whole) for size, whole in pairs)


# Each public function ends in one jitted call, so that it is one dispatch when called eagerly.
@functools.partial(jax.jit, static_argnums=(1, 2), inline=jax.Inline.JAX_EARLY)
def _pool(x: jax.Array, pooling: Pooling, implementation: Implementation) -> jax.Array:
    dtype = result_dtype(x.dtype)
    if jnp.iscomplexobj(x):
        return jax.lax.complex(*(_pool(part, pooling, implementation) for part in (x.real, x.imag)))
    if x.dtype in NATIVE_DTYPES:
        return plain.pool(x, pooling, implementation)
    return plain.pool(widen(x), pooling, implementation).astype(dtype)
