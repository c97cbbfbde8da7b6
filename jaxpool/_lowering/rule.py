"""Chooses what a primitive becomes on one platform.

Shards and symbolic windows, and what a platform's custom call lacks, are each written as a function
of simpler poolings, which are lowered here in their turn. Going backward, it is transposed.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import mlir

from jaxpool._api.arguments import Implementation
from jaxpool._core.dtypes import BYTE_DTYPES, widen
from jaxpool._core.geometry import Pooling, Size, is_static
from jaxpool._lowering import custom_call
from jaxpool._lowering.cuda import staging
from jaxpool._lowering.rewrites import borders, rounded, shards, symbolic
from jaxpool._lowering.xla import passes
from jaxpool._native import handlers

ArrayFunction = Callable[[jax.Array], jax.Array]


def _transposed(f: ArrayFunction, shape: tuple[Size, ...], g: jax.Array) -> jax.Array:
    return jax.linear_transpose(f, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]


def lower_function(ctx: Any, f: Callable[..., jax.Array], *operands: Any) -> Any:
    # In a shard_map, the type also says how devices differ. A linear map leaves that as it is.
    plain = [aval.update(manual_axis_type=jax.sharding.ManualAxisType()) for aval in ctx.avals_in]
    return mlir.lower_fun(f, multiple_results=False)(ctx.replace(avals_in=plain), *operands)


@dataclasses.dataclass(frozen=True)
class Lowering:
    pool: Callable[[jax.Array, Pooling, Implementation], jax.Array]  # binds the forward primitive
    backward: bool
    platform: str | None  # None for those that have no kernels

    def __call__(
        self,
        ctx: Any,
        x: Any,
        *,
        pooling: Pooling,
        implementation: Implementation,
        fused_on_cpu: Implementation = None,
        **_: Any,
    ) -> Any:
        if self.platform == "cpu":
            implementation = implementation or fused_on_cpu
        implementation = self.choose(ctx, pooling, implementation)
        f = self._as_function(ctx, pooling, implementation)
        if f is None:
            return custom_call.custom_call(ctx, x, pooling, backward=self.backward)
        return lower_function(ctx, f, x)

    def choose(self, ctx: Any, pooling: Pooling, asked: Implementation) -> Implementation:
        if asked == "ffi" and self.platform is None:
            wanted = {*(ctx.platforms or ctx.module_context.platforms)} - {*handlers.PLATFORMS}
            raise ValueError(
                f"implementation='ffi' has no custom call for {', '.join(sorted(wanted))}: this "
                f"build of jaxpool has kernels for {', '.join(handlers.PLATFORMS)}"
            )
        if self.platform == "cuda" and asked != "xla" and (obstacle := handlers.cuda_obstacle()):
            if asked == "ffi":
                raise ValueError(f"implementation='ffi' cannot run on cuda: {obstacle}")
            return "xla"
        fits = symbolic.fits_custom_call(pooling)
        if asked == "ffi" and not fits:
            raise ValueError(
                "implementation='ffi' has no custom call for a symbolic window or stride, unless "
                f"the two are equal: {pooling}"
            )
        # CUDA has no kernels for these. With "ffi", all but areas go by way of those that it has.
        by_area = pooling.area_axes().values()
        if self.platform == "cuda" and (
            by_area or ctx.avals_in[0].dtype in BYTE_DTYPES or borders.bordered_axes(pooling)
        ):
            if asked == "ffi" and any(axis.lengths[1] != 1 for axis in by_area):
                raise ValueError("implementation='ffi' has no custom call for area_resize on cuda")
            return asked or "xla"
        # XLA fuses a broadcast into its consumer, where a custom call must write it out.
        broadcasts = self.backward and pooling.is_global
        if asked or self.platform is None or broadcasts or not fits:
            return asked or "xla"
        call = self._cuda_call(ctx.avals_in[0], pooling)
        if call is None:
            return "ffi"
        # Where rows of cells are whole packets too, slices run at the speed of a copy.
        if self._slides(ctx, pooling) and pooling.axes[0].size % passes.THREAD_RESULTS == 0:
            return "xla"
        return "ffi" if staging.beats_xla(*call, backward=self.backward) else "xla"

    def _slides(self, ctx: Any, pooling: Pooling) -> bool:
        """Whether XLA gets a slice for each tap.

        Its partitioner would spend a kernel on each, and its CPU compiler redo their producer.
        """
        return (
            not self.backward
            and tuple(ctx.module_context.platforms) == ("cuda",)
            and shards.is_never_partitioned(ctx)
            and passes.can_slide(pooling, ctx.avals_in[0])
        )

    def _cuda_call(self, operand: Any, pooling: Pooling) -> tuple[Pooling, Any, Any] | None:
        """What the CUDA planner must know, if this is for it and it can be asked."""
        cells = pooling.result_shape(operand.shape, backward=True)
        if self.platform != "cuda" or not all(axis.is_static for axis in pooling.axes):
            return None
        # A symbolic batch hardly changes the plan.
        return pooling, [max(size, 1) if is_static(size) else 1 for size in cells], operand.dtype

    def _as_function(
        self, ctx: Any, pooling: Pooling, implementation: Implementation
    ) -> ArrayFunction | None:
        """The primitive in terms of other operations, or None if it is just the custom call."""
        (operand,), (result,) = ctx.avals_in, ctx.avals_out
        # Half precision may multiply by a reciprocal, and so may plain XLA off the CPU.
        divides = not self.backward and operand.dtype.itemsize != 2
        exact = divides and self.platform == "cpu"
        in_engine = self.platform == "cpu" and implementation == "ffi"

        def pool(x: jax.Array, simpler: Pooling) -> jax.Array:
            if x.dtype == "int32":  # only rounding asks for these sums
                return passes.sums(x, simpler)
            return self.pool(x, simpler, implementation)

        def directed(f: ArrayFunction) -> ArrayFunction:
            return functools.partial(_transposed, f, result.shape) if self.backward else f

        if shards.is_sharded(operand) or shards.is_sharded(result):
            if shards.splits_symbolic_axis(pooling, operand, result):
                whole = directed(functools.partial(pool, simpler=pooling))
                return functools.partial(shards.partitioned_by_xla, whole, result=result)
            avals = (result, operand) if self.backward else (operand, result)
            sharded = shards.ShardedPooling(pooling, *avals)
            f = functools.partial(sharded.pool_shard, pool, backward=self.backward, exact=exact)
            local = (lambda g: _transposed(f, sharded.cells_of_shard(g), g)) if self.backward else f
            return functools.partial(
                sharded.on_each_shard, local, result=result, backward=self.backward
            )
        has_symbols = symbolic.symbolic_axes(pooling)
        if pooling.rounding and (
            has_symbols or not (in_engine and rounded.fits_custom_call(pooling))
        ):
            summed = functools.partial(pool, simpler=pooling.undivided())
            return functools.partial(
                rounded.rounded_means, summed, pooling=pooling, rounding=pooling.rounding
            )
        if borders.bordered_axes(pooling) and not (in_engine and borders.fits_custom_call(pooling)):
            padded = functools.partial(borders.pool_padded, pool, pooling=pooling, exact=exact)
            # The gradient adds the borders to their cells, which must not be in low precision.
            return directed(lambda x: padded(widen(x) if self.backward else x).astype(result.dtype))
        if implementation == "xla" and self.backward:
            return functools.partial(passes.backward, pooling=pooling)
        if implementation != "ffi":
            forward = functools.partial(passes.forward, pooling=pooling, exact=exact)
            if self._slides(ctx, pooling):  # with no barrier, XLA writes a concatenation out twice
                return lambda x: forward(jax.lax.optimization_barrier(x), form="slices")
            return functools.partial(forward, form=implementation)
        if has_symbols:
            return directed(lambda x: symbolic.pool_written_out(pool, x, pooling, exact=exact))
        if operand.dtype in BYTE_DTYPES and not in_engine:
            return lambda x: pool(widen(x), pooling)
        call = self._cuda_call(operand, pooling)
        if call and (stages := staging.stages(*call, backward=self.backward)):
            return directed(
                lambda x: staging.pool_in_stages(pool, x, pooling, stages, exact=divides)
            )
        return None
