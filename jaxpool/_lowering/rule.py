"""The lowering rule of the forward and backward primitives of unweighted pooling.

The rule chooses the implementation, and then applies the first rewrite that matches. A rewrite
takes a `Request`, and returns None or a JAX function that computes the result. Any simpler poolings
that the function binds come back through this rule. A pooling that no rewrite matches becomes one
custom call.
"""

from collections.abc import Callable
from typing import Any

from jaxpool._core.dtypes import BYTE_DTYPES
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._lowering import custom_call
from jaxpool._lowering.context import lower_function
from jaxpool._lowering.cuda import moving_averages, staging
from jaxpool._lowering.request import ArrayFunction, Bind, Platform, Request
from jaxpool._lowering.rewrites import borders, eight_bit, shards, symbolic
from jaxpool._lowering.xla import passes
from jaxpool._native import handlers

# A rewrite is also asked about the backward primitive. One that builds a forward function must
# return `request.directed(forward)`, which transposes it where needed.
_REWRITES: list[Callable[[Request], ArrayFunction | None]] = [
    shards.on_each_shard,
    eight_bit.rounded_from_sums,
    borders.written_out,
    moving_averages.as_slices,
    passes.in_plain_xla,  # takes all but "ffi", so the rewrites below see only "ffi"
    symbolic.with_static_attributes,
    eight_bit.widened,
    staging.in_stages,
]


def _why_no_custom_call(request: Request) -> str | None:
    """Why the pooling cannot use a custom call even after rewrites, or None if it can."""
    platform, pooling = request.platform, request.pooling
    if platform.name is None:
        wanted = {*(request.ctx.platforms or request.ctx.module_context.platforms)}
        return (
            f"has no custom call for {', '.join(sorted(wanted - {*handlers.MODULES}))}: this "
            f"build of jaxpool has kernels for {', '.join(handlers.MODULES)}"
        )
    if obstacle := platform.obstacle():
        return f"cannot run on {platform.name}: {obstacle}"
    if not symbolic.fits_custom_call(pooling):
        return (
            "has no custom call for a symbolic window or stride, unless the two are equal: "
            f"{pooling}"
        )
    if not platform.takes_areas and any(a.lengths[1] != 1 for a in pooling.area_axes().values()):
        return f"has no custom call for area_resize on {platform.name}"
    if not platform.takes_taps and pooling.tapered_axes():
        return f"has no custom call for a Window on {platform.name}"
    return None


def _kernels_pay(request: Request) -> bool:
    """Whether the custom call is expected to be faster than XLA operations."""
    platform, pooling = request.platform, request.pooling
    # XLA fuses a broadcast into its consumer, where a custom call must write it out.
    is_broadcast = request.backward and pooling.is_global
    needs_a_copy = (
        (pooling.area_axes() and not platform.takes_areas)
        or (pooling.bordered_axes() and not platform.takes_borders)
        or (request.operand.dtype in BYTE_DTYPES and not platform.takes_bytes)
    )
    return not (is_broadcast or needs_a_copy) and platform.beats_xla(request)


def settled(request: Request) -> Request:
    """`request` with implementation=None resolved to "ffi" or "xla".

    Raises ValueError if the user asked for "ffi" and no custom call can serve.
    """
    if request.implementation not in (None, "ffi"):
        return request
    reason = _why_no_custom_call(request)
    if request.implementation is None:
        return request.using("ffi" if not reason and _kernels_pay(request) else "xla")
    if reason:
        raise ValueError(f"implementation='ffi' {reason}")
    return request


def lower(
    bind: Bind,
    backward: bool,
    platform: Platform,
    ctx: Any,
    x: Any,
    *,
    pooling: Pooling,
    implementation: Implementation,
    fused_on_cpu: Implementation = None,
    **_: Any,
) -> Any:
    if platform.name == "cpu":
        implementation = implementation or fused_on_cpu
    request = settled(Request(ctx, pooling, backward, platform, implementation, bind))
    for rewrite in _REWRITES:
        if f := rewrite(request):
            return lower_function(ctx, f, x)
    target = handlers.BACKWARD_TARGET if backward else handlers.FORWARD_TARGET
    return custom_call.lower(ctx, target, [x], pooling)
