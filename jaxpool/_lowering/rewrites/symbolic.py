"""Fits windows that depend on a symbolic size to the custom call, whose attributes are numbers."""

import jax

from jaxpool._core.dtypes import result_dtype, widen
from jaxpool._core.geometry import AdaptiveAxis, FixedAxis, Pooling, is_static
from jaxpool._core.slicing import cut
from jaxpool._lowering.rewrites.borders import Pool
from jaxpool._lowering.xla import division


def symbolic_axes(pooling: Pooling) -> dict[int, FixedAxis]:
    """The axes that attributes cannot describe. A symbolic size alone does not stop them."""
    return {
        p: axis
        for p, axis in pooling.fixed_axes().items()
        if not is_static(axis.window, axis.stride, axis.pad_low, axis.pad_high)
    }


def _is_tiled(axis: FixedAxis) -> bool:
    return axis.dilation == 1 and (axis.window == axis.stride or axis.windows == 1)


def fits_custom_call(pooling: Pooling) -> bool:
    return all(
        is_static(axis.window, axis.stride) or _is_tiled(axis)
        for axis in symbolic_axes(pooling).values()
    )


def pool_written_out(pool: Pool, x: jax.Array, pooling: Pooling, *, exact: bool) -> jax.Array:
    """Writes out symbolic padding, and pools symbolic tiles as adaptive windows."""
    axes, inner = symbolic_axes(pooling), pooling
    divides_later = pooling.divisor is None and any(
        division.shared_count(axis, pooling.count_include_pad) is None for axis in axes.values()
    )
    y = widen(x) if divides_later else x
    for position, axis in axes.items():
        tiles = AdaptiveAxis(axis.windows * axis.window, axis.windows)
        written = axis.without_padding() if is_static(axis.window, axis.stride) else tiles
        y = cut(cut(y, position, 0, axis.data_end), position, -axis.pad_low, written.size)
        inner = inner.with_axis(position, written)
    if not divides_later:
        return pool(y, inner)
    means = division.divide(pool(y, inner.undivided()), pooling, exact=exact)
    return means.astype(result_dtype(x.dtype))
