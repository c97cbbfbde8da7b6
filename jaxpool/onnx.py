"""Pooling with the attribute names and defaults of ONNX opset 22.

Arrays have the shape (batch, channels, *pooled). ONNX itself is not needed.

>>> average_pool(jnp.ones((8, 3, 32, 32)), kernel_shape=[2, 2], strides=[2, 2]).shape
(8, 3, 16, 16)
"""

import jax
import jax.numpy as jnp

from jaxpool._api import average, resize
from jaxpool._api.arguments import Call, Ints
from jaxpool._api.arrays import ArrayLike
from jaxpool._core.geometry import max_size, min_size

__all__ = ["average_pool", "global_average_pool"]

_AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")


def _pooled_axes(call: Call) -> tuple[int, ...]:
    ndim = len(call.shape)
    if ndim < 3:
        call.refuse("x.ndim", ndim, "must be at least 3: batch, channels and a pooled axis")
    return tuple(range(2, ndim))


def _same_padding(auto_pad: str, size: int, extent: int, stride: int) -> tuple[int, int]:
    """The (low, high) padding for "SAME_UPPER" or "SAME_LOWER".

    Unlike "SAME" in `avg_pool`, the total is negative, and so crops, where the windows stop short
    of the last cell.
    """
    total = extent - 1 - (size - 1) % stride
    if auto_pad == "SAME_LOWER":
        low = (total + 1) // 2
    else:  # half, rounded toward zero
        low = max_size(total, 0) // 2 - max_size(-total, 0) // 2
    return low, total - low


def average_pool(
    x: ArrayLike,
    *,
    kernel_shape: Ints,
    auto_pad: str | bytes = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> jax.Array:
    """ONNX's AveragePool. `pads` lists every axis's start, and then every axis's end.

    The values are ONNX Runtime's, except in three cases where it departs from the specification:
    "SAME_UPPER" and "SAME_LOWER" pad for the dilated kernel, "SAME_LOWER" splits an even negative
    padding equally, and without `ceil_mode` a kernel longer than the padded axis has no window.

    As in ONNX Runtime, the taps by which a `ceil_mode` window overhangs the padding never count,
    and `ceil_mode` applies to "VALID" too.
    """
    call = Call(x)
    axes = _pooled_axes(call)
    rank = len(axes)
    if isinstance(auto_pad, bytes):  # ONNX models store string attributes as bytes
        auto_pad = auto_pad.decode()
    call.choice("auto_pad", auto_pad, ("NOTSET", "", *_AUTO_PADS))
    sides = call.integers("pads", 0 if pads is None else pads, 2 * rank, minimum=0)
    if auto_pad in _AUTO_PADS and any(sides):
        call.refuse("pads", pads, f"cannot be combined with {auto_pad=}")
    kernel = call.integers("kernel_shape", kernel_shape, rank)
    steps = call.integers("strides", 1 if strides is None else strides, rank)
    gaps = call.integers("dilations", 1 if dilations is None else dilations, rank)
    ceil = call.flag("ceil_mode", ceil_mode)
    counts_padding = call.flag("count_include_pad", count_include_pad)

    padding, windows = [], []
    for i, size in enumerate(call.shape[2:]):
        extent, stride = (kernel[i] - 1) * gaps[i] + 1, steps[i]
        low, high = sides[i], sides[rank + i]
        if auto_pad.startswith("SAME"):
            low, high = _same_padding(auto_pad, size, extent, stride)
        reach = high  # how far past the last cell a window may end
        if ceil:  # ONNX drops the windows that would start in the end padding
            high, reach = min_size(high, extent - 1), min_size(high + stride - 1, extent - 1)
        padding.append((low, high))
        windows.append((low + size + reach - extent) // stride + 1)
    if 0 in windows and all(jax.export.is_symbolic_dim(n) or n >= 0 for n in windows):
        # ONNX allows an axis with no window. `avg_pool` refuses one, so make the empty result here.
        return jnp.broadcast_to(global_average_pool(x), (*call.shape[:2], *windows))
    return average.avg_pool(
        call.inputs,
        kernel,
        steps,
        padding,
        counts_padding,
        axes=axes,
        dilation=gaps,
        ceil_mode=ceil,
    )


def global_average_pool(x: ArrayLike) -> jax.Array:
    """ONNX's GlobalAveragePool, which leaves each pooled axis with size 1."""
    return resize.adaptive_avg_pool(x, 1, axes=_pooled_axes(Call(x)))
