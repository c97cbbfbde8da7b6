"""Pooling with the signatures, defaults and refusals of `torch.nn.functional`.

Arrays are channels first, with or without a batch axis. PyTorch itself is not needed.

>>> avg_pool2d(jnp.ones((8, 3, 32, 32)), kernel_size=2).shape
(8, 3, 16, 16)
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxpool._api import average, resize
from jaxpool._api.arguments import Call, Ints, OptionalInts, entries_of, is_sequence
from jaxpool._api.arrays import ArrayLike
from jaxpool._core.geometry import max_size

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
]


def _pooled_axes(call: Call, rank: int) -> tuple[int, ...]:
    ndim = len(call.shape)
    if not jnp.issubdtype(call.dtype, jnp.inexact):
        call.refuse("input.dtype", call.dtype, "must be a floating-point type", TypeError)
    if ndim not in (rank + 1, rank + 2):
        call.refuse("input.ndim", ndim, f"must be {rank + 1}, or {rank + 2} with a batch")
    return tuple(range(ndim - rank, ndim))


def _exceeds(a: int, b: int) -> bool:
    """Whether a > b is certain. It is False if the answer depends on a symbolic size."""
    return max_size(a - b, 1) == a - b


def _avg_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> jax.Array:
    call = Call(input)
    axes = _pooled_axes(call, rank)
    if call.shape[axes[0] - 1] == 0:
        call.refuse("input.shape", call.shape, "has no channels")

    def per_axis(name: str, value: Any, minimum: int) -> list[int]:
        lone = is_sequence(value) and len(value) == 1  # PyTorch uses one entry for all axes
        return call.integers(name, entries_of(value)[0] if lone else value, rank, minimum)

    window = per_axis("kernel_size", kernel_size, 1)
    unset = stride is None or (is_sequence(stride) and len(stride) == 0)  # type: ignore[arg-type]
    strides = window if unset else per_axis("stride", stride, 1)
    pads = per_axis("padding", padding, 0)
    if any(_exceeds(pad, size // 2) for pad, size in zip(pads, window, strict=True)):
        call.refuse("padding", padding, f"must be at most half of {kernel_size=}")
    if rank == 3 and any(map(_exceeds, window, call.shape[-3:])):
        call.refuse("kernel_size", kernel_size, "exceeds the input, which 3-D pooling forbids")
    if divisor_override is not None:
        call.integer("divisor_override", divisor_override, divisor_override)
    return average.avg_pool(
        call.inputs,
        window,
        strides,
        pads,
        count_include_pad,
        axes=axes,
        ceil_mode=ceil_mode,
        divisor_override=divisor_override,
    )


def _adaptive_avg_pool(rank: int, input: ArrayLike, output_size: OptionalInts) -> jax.Array:
    call = Call(input)
    axes = _pooled_axes(call, rank)
    if len(call.shape) == 5 and call.shape[1] == 0:
        call.refuse("input.shape", call.shape, "has no channels")
    sizes = [
        None if size is None and rank > 1 else call.integer("output_size", output_size, size, 0)
        for size in call.per_axis("output_size", output_size, rank)
    ]
    # `adaptive_avg_pool` refuses an output size of 0, so such an axis gets one window, which is
    # then sliced away.
    pooled = resize.adaptive_avg_pool(
        call.inputs, [1 if size == 0 else size for size in sizes], axes=axes
    )
    return pooled[(..., *map(slice, sizes))] if 0 in sizes else pooled


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> jax.Array:
    """Pools ([batch,] channels, length). The stride defaults to the kernel size."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _make_avg_pool(rank: int, axes: str) -> Callable[..., jax.Array]:
    def pool(
        input: ArrayLike,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> jax.Array:
        rule = ceil_mode, count_include_pad, divisor_override
        return _avg_pool(rank, input, kernel_size, stride, padding, *rule)

    pool.__name__ = pool.__qualname__ = f"avg_pool{rank}d"
    pool.__doc__ = f"Pools ([batch,] channels, {axes}). The stride defaults to the kernel size."
    return pool


avg_pool2d = _make_avg_pool(2, "height, width")
avg_pool3d = _make_avg_pool(3, "depth, height, width")


def adaptive_avg_pool1d(input: ArrayLike, output_size: OptionalInts) -> jax.Array:
    """Pools ([batch,] channels, length) to `output_size`."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OptionalInts) -> jax.Array:
    """Pools ([batch,] channels, height, width) to `output_size`, in which None keeps a size."""
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: ArrayLike, output_size: OptionalInts) -> jax.Array:
    """Pools ([batch,] channels, depth, height, width) to `output_size`, as in 2-D."""
    return _adaptive_avg_pool(3, input, output_size)
