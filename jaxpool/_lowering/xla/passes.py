"""Pooling in plain XLA operations: which axes are summed together, and in what order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxpool._core.dtypes import widen
from jaxpool._core.geometry import (
    FixedAxis,
    Implementation,
    Pooling,
    growth,
    is_static,
    joint_taps,
    shrinking_first,
)
from jaxpool._lowering.request import ArrayFunction, Request
from jaxpool._lowering.xla import adaptive_sums, division, fixed_sums, tapered_sums

# Windows up to this size can be one GPU kernel with no temporary. Beyond it, a pass for each axis
# saves more arithmetic than its memory costs.
MOST_JOINT_TAPS = 27
# Up to this window size, XLA fuses the passes over two axes into one fast kernel.
_MOST_NESTED_WINDOW = 3
# A gradient stores its sums between passes if there are at least this many. Their memory traffic
# then dwarfs the cost of launching a second GPU kernel.
_LEAST_STORED = 2**22


class _Step(NamedTuple):
    sums: Callable[[jax.Array], jax.Array]
    spread: Callable[[jax.Array], jax.Array]


def _step(sums: Callable[..., jax.Array], spread: Callable[..., jax.Array], **where: Any) -> _Step:
    return _Step(functools.partial(sums, **where), functools.partial(spread, **where))


def _stored_spread(g: jax.Array, axes: fixed_sums.Axes) -> jax.Array:
    g = fixed_sums.short_spread(g, axes)
    is_large = is_static(g.size) and g.size >= _LEAST_STORED
    return jax.lax.optimization_barrier(g) if is_large else g


def _short_steps(axes: fixed_sums.Axes, *, backward: bool, is_half: bool) -> list[_Step]:
    """The steps for windows of up to MOST_JOINT_TAPS taps, which is usually a single step.

    Overlapping windows get a step for each axis in the two cases where plain JAX is faster that way
    on an H100: strided gradients, and windows of up to 3x3 in half precision.
    """
    sums, spread = fixed_sums.short_sums, fixed_sums.short_spread
    if all(map(fixed_sums.is_disjoint, axes.values())):
        return [_step(sums, fixed_sums.disjoint_spread, axes=axes)]
    summed = {p: axis for p, axis in axes.items() if axis.window > 1}
    # In one kernel, the zeros between strided windows multiply the taps of the other axes.
    stores = backward and any(axis.stride != 1 for axis in summed.values())
    nests = len(summed) == 2 and not any(
        axis.window > _MOST_NESTED_WINDOW or fixed_sums.is_disjoint(axis)
        for axis in summed.values()
    )
    apart = list(summed)[1:] if stores or (is_half and nests) else []
    return [
        _step(sums, spread, axes={p: axis for p, axis in axes.items() if p not in apart}),
        *(_step(sums, _stored_spread if stores else spread, axes={p: axes[p]}) for p in apart),
    ]


def _steps(pooling: Pooling, *, backward: bool, is_half: bool) -> list[_Step]:
    """The steps of `pooling`, in forward order."""
    boxes = pooling.fixed_axes().keys() - pooling.tapered_axes()
    axes = {
        p: fixed_sums.trimmed(axis) if isinstance(axis, FixedAxis) and p in boxes else axis
        for p, axis in shrinking_first(pooling.items())
    }
    regular = {
        p: axis
        for p, axis in axes.items()
        if isinstance(axis, FixedAxis) and p in boxes and not fixed_sums.is_sparse(axis)
    }
    # Windows in the padding can make an axis grow. One that more than doubles gets its own step.
    regular = {p: axis for p, axis in regular.items() if growth(axis) <= 2}
    disjoint = {p: axis for p, axis in regular.items() if fixed_sums.is_disjoint(axis)}
    taps = joint_taps(regular.values())
    is_global = all(axis.windows == 1 for axis in regular.values())

    if is_static(taps) and taps <= MOST_JOINT_TAPS and not is_global:
        joint, steps = regular, _short_steps(regular, backward=backward, is_half=is_half)
    else:
        joint = disjoint
        steps = [_step(fixed_sums.disjoint_sums, fixed_sums.disjoint_spread, axes=disjoint)]
    for p, axis in axes.items():
        if p in pooling.area_axes():
            means, spread = adaptive_sums.area_means, adaptive_sums.area_spread
            steps.append(_step(means, spread, position=p, axis=axis))
        elif p in pooling.tapered_axes():
            steps.append(_step(tapered_sums.sums, tapered_sums.spread, position=p, axis=axis))
        elif p not in joint:
            module = fixed_sums if isinstance(axis, FixedAxis) else adaptive_sums
            steps.append(_step(module.sums, module.spread, position=p, axis=axis))
    return steps if joint else steps[1:]


def _stored(x: jax.Array, pooling: Pooling) -> jax.Array:
    """The sums between two steps. Tapered ones would otherwise be made again for each later tap."""
    return jax.lax.optimization_barrier(x) if pooling.tapered_axes() else x


def _left_to_divide(pooling: Pooling) -> Pooling:
    """`pooling` with a divisor of 1 on its area axes, whose steps already give means."""
    for position, axis in pooling.area_axes().items():
        pooling = pooling.with_axis(position, FixedAxis.tiled(axis.windows, 1))
    return pooling


def sums(x: jax.Array, pooling: Pooling, *, is_half: bool = False) -> jax.Array:
    """The window sums, in the dtype of `x`. `is_half` says that `x` came from half precision."""
    for i, step in enumerate(_steps(pooling, backward=False, is_half=is_half)):
        x = step.sums(_stored(x, pooling) if i else x).astype(x.dtype)
    return x


def forward(x: jax.Array, pooling: Pooling, *, exact: bool, form: Implementation) -> jax.Array:
    axes = pooling.fixed_axes()

    def summed(y: jax.Array) -> jax.Array:
        if form == "xla" or len(axes) < len(pooling.axes):
            return sums(widen(y), pooling, is_half=x.dtype.itemsize == 2)
        return (fixed_sums.sliced_sums if form == "slices" else fixed_sums.short_sums)(
            widen(y), axes
        )

    return division.means_from_sums(summed, x, _left_to_divide(pooling), exact=exact)


def backward(g: jax.Array, pooling: Pooling, form: Implementation) -> jax.Array:
    if form == "broadcast":  # or else XLA would compute the cotangent again for each of its cells
        g = jax.lax.optimization_barrier(g)
    if pooling.is_global:  # cast before broadcasting, so that each value is rounded only once
        y = division.divide(widen(g), pooling, exact=False)
        return jnp.broadcast_to(y.astype(g.dtype), pooling.result_shape(g.shape, backward=True))
    y = division.divide(widen(g), _left_to_divide(pooling), exact=False)
    for i, step in enumerate(_steps(pooling, backward=True, is_half=g.dtype.itemsize == 2)[::-1]):
        y = step.spread(_stored(y, pooling) if i else y)
    return y.astype(g.dtype)


def in_plain_xla(request: Request) -> ArrayFunction | None:
    if request.uses_kernels:
        return None
    if request.backward:
        return functools.partial(backward, pooling=request.pooling, form=request.implementation)
    options: dict[str, Any] = {"exact": request.xla_divides, "form": request.implementation}
    return functools.partial(forward, pooling=request.pooling, **options)
