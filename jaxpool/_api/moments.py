"""Variances and covariances over sliding windows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxpool._api import arrays
from jaxpool._api.arguments import (
    LIMIT,
    Call,
    Ints,
    Padding,
    PadModes,
    WindowShape,
    entries_of,
    is_sequence,
)
from jaxpool._api.arrays import Array, ArrayLike
from jaxpool._api.dispatch import moments_of_any_dtype
from jaxpool._api.window import Window
from jaxpool._api.windows import fixed_pooling


class Variance(NamedTuple):
    mean: jax.Array
    variance: jax.Array


class Covariance(NamedTuple):
    mean_x: jax.Array
    mean_y: jax.Array
    variance_x: jax.Array
    variance_y: jax.Array
    covariance: jax.Array


def var_pool(
    inputs: ArrayLike,
    window_shape: WindowShape,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    pad_mode: PadModes = "constant",
    ddof: int = 0,
    implementation: str | None = None,
) -> Variance:
    """The mean and the variance of `inputs` over sliding windows.

    Unlike `avg_pool(x * x) - avg_pool(x) ** 2`, the variance is accurate whatever the offset. It is
    never negative, and equal values give exactly 0, unless they are near the largest float.
    Arguments not listed here are those of `avg_pool`. Zero padding that counts is data.

    Args:
      window_shape: as in `avg_pool`, but no tap may be negative.
      ddof: as in `numpy.cov`, with the taps as `aweights`. A box divides by its count less this.
        A window with nothing left gives NaN.

    Returns:
      The named tuple `(mean, variance)`, with the shape and dtype that `avg_pool` would give.

    Examples:
      >>> var_pool(jnp.array([10001.0, 10003.0, 10003.0]), 2, axes=0).variance.tolist()
      [1.0, 0.0]
    """
    call = Call(inputs)
    return Variance(
        *_moments(
            call,
            {"inputs": call.inputs},
            window_shape,
            ddof,
            implementation,
            strides=strides,
            padding=padding,
            count_include_pad=count_include_pad,
            axes=axes,
            dilation=dilation,
            ceil_mode=ceil_mode,
            pad_mode=pad_mode,
        )
    )


def cov_pool(
    x: ArrayLike,
    y: ArrayLike,
    window_shape: WindowShape,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    pad_mode: PadModes = "constant",
    ddof: int = 0,
    implementation: str | None = None,
) -> Covariance:
    """The means, the variances and the covariance of `x` and `y` over sliding windows.

    The two broadcast together. The other arguments are those of `var_pool`.

    Returns:
      The named tuple `(mean_x, mean_y, variance_x, variance_y, covariance)`.

    Examples:
      >>> x, y = jnp.array([1.0, 3.0, 7.0]), jnp.array([4.0, 0.0, 2.0])
      >>> cov_pool(x, y, 2, axes=0).covariance.tolist()
      [-2.0, 2.0]
    """
    call = Call(x, "x")
    if not arrays.is_array(y):
        raise TypeError(f"y must be an array, not {type(y).__name__}")
    other = arrays.without_wrapping(call.array("y", y, is_real=False))
    try:
        call.shape = jnp.broadcast_shapes(call.shape, other.shape)
    except ValueError:
        call.refuse("y.shape", other.shape, "does not broadcast with x")
    return Covariance(
        *_moments(
            call,
            {"x": call.inputs, "y": other},
            window_shape,
            ddof,
            implementation,
            strides=strides,
            padding=padding,
            count_include_pad=count_include_pad,
            axes=axes,
            dilation=dilation,
            ceil_mode=ceil_mode,
            pad_mode=pad_mode,
        )
    )


def _moments(
    call: Call,
    inputs: Mapping[str, Array],
    window_shape: WindowShape,
    ddof: int,
    implementation: str | None,
    **windows: Any,
) -> list[jax.Array]:
    for name, array in inputs.items():
        if array.dtype.kind == "c":
            call.refuse(
                f"{name}.dtype", array.dtype.name, "is complex: pool its two parts apart", TypeError
            )
    entries = entries_of(window_shape) if is_sequence(window_shape) else [window_shape]
    if any(isinstance(entry, Window) and min(entry.taps) < 0 for entry in entries):
        call.refuse("window_shape", window_shape, "has a negative tap, which gives no variance")
    lost = call.integer("ddof", ddof, ddof, minimum=0)
    if lost >= LIMIT:
        call.refuse("ddof", ddof, "must stay below 2**31")
    pooling = fixed_pooling(call, window_shape, **windows)
    return moments_of_any_dtype(
        [*inputs.values()], pooling, lost, call.implementation(implementation)
    )
