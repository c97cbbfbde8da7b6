"""Rewrites symbolic windows and padding for the custom call, whose attributes must be static."""

import functools

import jax

from jaxpool._core.geometry import AdaptiveAxis, FixedAxis, Pooling, is_static
from jaxpool._core.slicing import cropped, cut
from jaxpool._lowering.request import ArrayFunction, Request
from jaxpool._lowering.xla import division


def symbolic_axes(pooling: Pooling) -> dict[int, FixedAxis]:
    """The axes with a symbolic window, stride or padding, by position.

    A symbolic size alone needs no rewrite, because the handler reads sizes from its buffers.
    """
    return {
        p: axis
        for p, axis in pooling.fixed_axes().items()
        if not is_static(axis.window, axis.stride, axis.pad_low, axis.pad_high)
    }


def _is_adaptive_once_padded(axis: FixedAxis) -> bool:
    is_solid = axis.dilation == 1 and not axis.taps
    return is_solid and (axis.window == axis.stride or axis.windows == 1)


def fits_custom_call(pooling: Pooling) -> bool:
    return all(
        is_static(axis.window, axis.stride) or _is_adaptive_once_padded(axis)
        for axis in symbolic_axes(pooling).values()
    )


def with_static_attributes(request: Request) -> ArrayFunction | None:
    """Pads the array explicitly, and pools adjacent windows of symbolic size as adaptive ones."""
    pooling, axes = request.pooling, symbolic_axes(request.pooling)
    if not axes:
        return None

    def pool(x: jax.Array, simpler: Pooling) -> jax.Array:
        for position, axis in axes.items():
            tiles = AdaptiveAxis(axis.windows * axis.window, axis.windows)
            written = axis.without_padding() if is_static(axis.window, axis.stride) else tiles
            x = cut(cropped(x, position, axis), position, -axis.pad_low, written.size)
            simpler = simpler.with_axis(position, written)
        return request.pool(x, simpler)

    def forward(x: jax.Array) -> jax.Array:
        counts = [division.shared_count(axis, pooling.count_include_pad) for axis in axes.values()]
        if pooling.divisor or all(count is not None for count in counts):
            return pool(x, pooling)
        sums = functools.partial(pool, simpler=pooling.undivided())
        return division.means_from_sums(sums, x, pooling, exact=request.xla_divides)

    return request.directed(forward)
