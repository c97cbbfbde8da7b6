"""The lowering rule of the two weighted primitives."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxpool._lowering import context, custom_call, rule
from jaxpool._lowering.request import Bind, Platform, Request
from jaxpool._lowering.rewrites import borders
from jaxpool._lowering.xla.weighted_means import WeightedMeans
from jaxpool._native import handlers

# A mask needs no range check, unless smaller taps than this could make ordinary values underflow.
_LEAST_SAFE_TAP = 2.0**-40


def _fits_custom_call(request: Request) -> bool:
    """Whether the weighted custom call can serve this request.

    XLA cannot partition that call, because its operands broadcast. So it is not used where the
    partitioner may split it, which includes every exported program.
    """
    x, w, totals, _ = request.ctx.avals_in
    return (
        request.platform.takes_weights
        and context.is_never_partitioned(request.ctx)
        and x.ndim > 0
        and borders.fits_custom_call(request.pooling)
        and request.pooling.result_shape(w.shape, backward=False) == totals.shape
    )


def lower(
    bind: Bind,
    bind_backward: Callable[..., jax.Array],
    backward: bool,
    platform: Platform,
    ctx: Any,
    *operands: Any,
    is_mask: bool,
    **params: Any,
) -> Any:
    """Emits the weighted custom call, or else sum pools between elementwise operations.

    `bind` and `bind_backward` bind the unweighted primitives, which take the same `params`.
    """
    pooling = params["pooling"]
    request = Request(ctx, pooling, backward, platform, params["implementation"], bind)
    if _fits_custom_call(request) and rule.settled(request).uses_kernels:
        target = handlers.WEIGHTED_BACKWARD_TARGET if backward else handlers.WEIGHTED_FORWARD_TARGET
        return jax.ffi.ffi_lowering(target)(ctx, *operands, **custom_call.attributes(pooling))
    sums = functools.partial(request.pool, simpler=pooling)
    spread = functools.partial(bind_backward, **params)
    means = WeightedMeans(backward, sums, spread, pooling.is_global, pooling.least_tap())
    is_safe = is_mask and means.least_tap > _LEAST_SAFE_TAP
    return context.lower_function(ctx, means.in_range if is_safe else means.at_any_scale, *operands)
