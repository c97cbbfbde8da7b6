"""On a GPU, a moving average along rows is fastest as a sum of shifted slices."""

from typing import Any

import jax

from jaxpool._core.geometry import FixedAxis, Pooling
from jaxpool._lowering.context import is_never_partitioned
from jaxpool._lowering.request import ArrayFunction, Request
from jaxpool._lowering.xla import passes

# Up to this many taps, a GPU thread of a reduce_window already shares loads between its results.
_MOST_UNROLLED_TAPS = 8
# A GPU thread computes this many adjacent results, if the length of a row is a multiple of it.
THREAD_RESULTS = 4


def can_slide(pooling: Pooling, cells: Any) -> bool:
    """Whether this is a moving average along rows, whose shifted slices would share their loads."""
    if len(pooling.axes) != 1 or cells.dtype.itemsize > 4:
        return False
    ((position, axis),) = pooling.items()
    return (
        isinstance(axis, FixedAxis)
        and axis.is_static
        and axis == FixedAxis(axis.size, axis.windows, axis.window)
        and all(size == 1 for size in cells.shape[position + 1 :])
        and _MOST_UNROLLED_TAPS < axis.window <= passes.MOST_JOINT_TAPS
        and axis.windows % THREAD_RESULTS == 0
    )


def slides(request: Request) -> bool:
    """Whether the XLA lowering of this request should be a sum of shifted slices.

    XLA's partitioner would spend a kernel on each slice, so programs that it may split are
    excluded.
    """
    return (
        not request.backward
        and tuple(request.ctx.module_context.platforms) == ("cuda",)
        and is_never_partitioned(request.ctx)
        and can_slide(request.pooling, request.operand)
    )


def as_slices(request: Request) -> ArrayFunction | None:
    if request.uses_kernels or not slides(request):
        return None
    # The barrier keeps the slices from fusing with their producer. If that is a concatenation, XLA
    # would otherwise write it out twice.
    return lambda x: passes.forward(
        jax.lax.optimization_barrier(x), request.pooling, exact=request.xla_divides, form="slices"
    )
