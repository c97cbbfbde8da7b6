"""Pooling in plain XLA operations: which axes are summed together, and in what order."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxpool import _adaptive_sums, _divisors, _fixed_sums
from jaxpool._dtypes import result_dtype, widen
from jaxpool._geometry import Axis, FixedAxis, Pooling, is_static

# Windows up to this size are one GPU kernel with no temporary. Beyond it, a pass for each axis
# saves more arithmetic than its memory costs.
MOST_JOINT_TAPS = 27


class _Step(NamedTuple):
    sums: Callable[[jax.Array], jax.Array]
    spread: Callable[[jax.Array], jax.Array]


def _step(sums: Callable[..., jax.Array], spread: Callable[..., jax.Array], **where: Any) -> _Step:
    return _Step(functools.partial(sums, **where), functools.partial(spread, **where))


def _growth(item: tuple[int, Axis]) -> float:
    _, axis = item
    return axis.windows / axis.size if axis.is_static else 1


def _steps(pooling: Pooling) -> list[_Step]:
    """Going forward. Axes that shrink come first, so no temporary outgrows operand and result."""
    axes = {
        p: _fixed_sums.trimmed(axis) if isinstance(axis, FixedAxis) else axis
        for p, axis in sorted(pooling.items(), key=_growth)
    }
    regular = {
        p: axis
        for p, axis in axes.items()
        if isinstance(axis, FixedAxis) and not _fixed_sums.is_sparse(axis)
    }
    # Windows that lie in the padding make an axis grow.
    regular = {p: axis for p, axis in regular.items() if _growth((p, axis)) <= 2}
    disjoint = {p: axis for p, axis in regular.items() if _fixed_sums.is_disjoint(axis)}
    taps = math.prod(axis.window for axis in regular.values())
    is_global = all(axis.windows == 1 for axis in regular.values())

    if is_static(taps) and taps <= MOST_JOINT_TAPS and not is_global:
        spread = _fixed_sums.disjoint_spread if disjoint == regular else _fixed_sums.short_spread
        joint, steps = regular, [_step(_fixed_sums.short_sums, spread, axes=regular)]
    else:
        joint = disjoint
        steps = [_step(_fixed_sums.disjoint_sums, _fixed_sums.disjoint_spread, axes=disjoint)]
    for p, axis in axes.items():
        if p not in joint:
            module = _fixed_sums if isinstance(axis, FixedAxis) else _adaptive_sums
            steps.append(_step(module.sums, module.spread, position=p, axis=axis))
    return steps if joint else steps[1:]


def sums(x: jax.Array, pooling: Pooling) -> jax.Array:
    """In the dtype of `x`."""
    for step in _steps(pooling):
        x = step.sums(x).astype(x.dtype)
    return x


def forward(x: jax.Array, pooling: Pooling, *, exact: bool) -> jax.Array:
    means = _divisors.divide(sums(widen(x), pooling), pooling, exact=exact)
    return means.astype(result_dtype(x.dtype))


def backward(g: jax.Array, pooling: Pooling) -> jax.Array:
    y = _divisors.divide(widen(g), pooling, exact=False)
    if all(axis.is_global for axis in pooling.axes):  # rounds the means, not their many copies
        return jnp.broadcast_to(y.astype(g.dtype), pooling.result_shape(g.shape, backward=True))
    for step in reversed(_steps(pooling)):
        y = step.spread(y)
    return y.astype(g.dtype)
