"""Plain means over sliding windows."""

import dataclasses

import jax

from jaxpool._api.arguments import (
    Call,
    Ints,
    Padding,
    PadModes,
    WindowShape,
    entries_of,
    is_sequence,
)
from jaxpool._api.arrays import ArrayLike
from jaxpool._api.dispatch import pool_any_dtype
from jaxpool._api.window import Window
from jaxpool._api.windows import fixed_pooling


def avg_pool(
    inputs: ArrayLike,
    window_shape: WindowShape,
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
      window_shape: for each pooled axis, the number of taps, or a `Window` that weighs them. A bare
        int or `Window` needs `axes`.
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
    call = Call(inputs)
    pooling = fixed_pooling(
        call,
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
    return pool_any_dtype(call.inputs, pooling, call.implementation(implementation))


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
    call = Call(inputs)
    rounding = call.rounding(zero_point, ties)
    sizes = entries_of(window_shape) if is_sequence(window_shape) else [window_shape]
    if any(isinstance(size, Window) for size in sizes):
        reason = "has a Window, but only boxes can be rounded exactly: use avg_pool, and round that"
        call.refuse("window_shape", window_shape, reason, TypeError)
    pooling = fixed_pooling(
        call,
        window_shape,
        strides,
        padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )
    pooling = dataclasses.replace(pooling, rounding=rounding)
    return pool_any_dtype(call.inputs, pooling, call.implementation(implementation))
