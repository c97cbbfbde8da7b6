"""Chooses the poolings that XLA does better on a CPU, by fusing them with their producers.

A custom call forces its operand to be written to memory. For small windows, that costs more than
the pooling's arithmetic.
"""

import math
import weakref
from typing import Any

from jaxpool._core.dtypes import BYTE_DTYPES
from jaxpool._core.geometry import Implementation, Pooling, is_static, joint_taps
from jaxpool._lowering.cpu.producers import producers_of
from jaxpool._lowering.xla import fixed_sums

_MOST_WINDOW_TAPS = 128  # the most that one chain of additions sums accurately
_MOST_SLICES = 16
# Slices recompute a fused producer once for each window that holds a cell. A cheap producer may be
# computed up to this many times.
_MOST_REPEATS = 3
_LEAST_HALF_CHANNELS = 32  # with fewer, XLA's reduce_window is far slower than the kernels

# For each program that is being lowered, the poolings whose gradients are best left to XLA, each
# with the shape of its operand.
_FUSING_GRADIENTS: weakref.WeakKeyDictionary[Any, set[Any]] = weakref.WeakKeyDictionary()


def fused_gradient(ctx: Any, _cotangent: Any, pooling: Pooling) -> Implementation:
    """The XLA form that beats the backward custom call by fusing with its consumer, if any.

    The consumer is not lowered yet. But it is the transpose of the forward pooling's producer,
    which `fused_form` has already seen if both are in one program. Equal poolings of equal shapes
    cannot be told apart, which may cost a little speed.
    """
    fuses = (pooling, ctx.avals_out[0].shape) in _FUSING_GRADIENTS.get(
        ctx.module_context.module, ()
    )
    return "broadcast" if fuses and ctx.avals_in[0].dtype.itemsize >= 4 else None


def fused_form(ctx: Any, x: Any, pooling: Pooling) -> Implementation:
    """The XLA form that beats the custom call after whatever produces `x`, if there is one."""
    (operand,), axes = ctx.avals_in, pooling.fixed_axes().values()
    if (
        operand.dtype in BYTE_DTYPES
        or not all(axis.is_static for axis in pooling.axes)
        or pooling.bordered_axes()
        or pooling.area_axes()
        or pooling.tapered_axes()
        or not (pooling.is_global or len(axes) == len(pooling.axes))
    ):
        return None
    producers = producers_of(ctx, x)
    if not (producers.has_elementwise or producers.has_contraction):
        return None
    if pooling.is_global:
        return "xla"

    taps = joint_taps(axes)
    channels = math.prod(operand.shape[pooling.positions[-1] + 1 :])
    channels = channels if is_static(channels) else _LEAST_HALF_CHANNELS
    is_disjoint = all(map(fixed_sums.is_disjoint, axes))
    if producers.has_elementwise and is_disjoint and taps <= _MOST_SLICES:
        _FUSING_GRADIENTS.setdefault(ctx.module_context.module, set()).add((pooling, operand.shape))
    if producers.has_contraction:
        # Fusion gains nothing if the contraction's result has another reader, as in a training
        # step, because the result is then stored anyway.
        if not (producers.has_private_contraction and is_disjoint and channels > 1):
            return None
        return "reduce_window" if taps <= _MOST_WINDOW_TAPS else "xla"
    if taps > _MOST_SLICES:
        return None
    if operand.dtype.itemsize == 2:  # XLA vectorises half-precision slices poorly
        return "reduce_window" if is_disjoint and channels >= _LEAST_HALF_CHANNELS else None
    repeats = pooling.windows_per_cell()
    is_padded = any(axis.overhangs(count_include_pad=False) != (0, 0) for axis in axes)
    is_light = repeats <= _MOST_REPEATS and not (is_padded or producers.has_costly)
    return "slices" if is_disjoint or is_light else None
