"""Chooses what a primitive becomes on one platform.

Shards, borders and symbolic windows are each written as a linear function of simpler poolings,
which are lowered here in their turn. Going backward, that function is transposed.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import mlir

from jaxpool import _borders, _ffi_lowering, _native, _sharding, _symbolic, _xla_lowering
from jaxpool._arguments import Implementation
from jaxpool._dtypes import widen
from jaxpool._geometry import Pooling, Size, is_static

ArrayFunction = Callable[[jax.Array], jax.Array]


def _transposed(f: ArrayFunction, shape: tuple[Size, ...], g: jax.Array) -> jax.Array:
    return jax.linear_transpose(f, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]


@dataclasses.dataclass(frozen=True)
class Lowering:
    pool: Callable[[jax.Array, Pooling, Implementation], jax.Array]  # binds the forward primitive
    backward: bool
    platform: str | None  # None for those that have no kernels

    def __call__(
        self, ctx: Any, x: Any, *, pooling: Pooling, implementation: Implementation, **_: Any
    ) -> Any:
        (operand,), (result,) = ctx.avals_in, ctx.avals_out
        implementation = self._choose(ctx, pooling, implementation)
        f = self._as_function(operand, result, pooling, implementation)
        if f is None:
            return _ffi_lowering.custom_call(ctx, x, pooling, backward=self.backward)
        # In a shard_map, the type also says how devices differ. A linear map leaves that as it is.
        plain = operand.update(manual_axis_type=jax.sharding.ManualAxisType())
        return mlir.lower_fun(f, multiple_results=False)(ctx.replace(avals_in=[plain]), x)

    def _choose(self, ctx: Any, pooling: Pooling, asked: Implementation) -> Implementation:
        if asked == "ffi" and self.platform is None:
            wanted = {*(ctx.platforms or ctx.module_context.platforms)} - {*_native.PLATFORMS}
            raise ValueError(
                f"implementation='ffi' has no custom call for {', '.join(sorted(wanted))}: this "
                f"build of jaxpool has kernels for {', '.join(_native.PLATFORMS)}"
            )
        fits = _symbolic.fits_custom_call(pooling)
        if asked == "ffi" and not fits:
            raise ValueError(
                "implementation='ffi' has no custom call for a symbolic window or stride, unless "
                f"the two are equal: {pooling}"
            )
        # XLA fuses a broadcast into its consumer, where a custom call must write it out.
        broadcasts = self.backward and all(axis.is_global for axis in pooling.axes)
        return asked or ("xla" if self.platform is None or broadcasts or not fits else "ffi")

    def _as_function(
        self, operand: Any, result: Any, pooling: Pooling, implementation: Implementation
    ) -> ArrayFunction | None:
        """The primitive in terms of other operations, or None if it is just the custom call."""
        # Half precision may multiply by a reciprocal, and no GPU divides exactly under XLA.
        exact = self.platform == "cpu" and not self.backward and operand.dtype.itemsize >= 4

        def pool(x: jax.Array, simpler: Pooling) -> jax.Array:
            return self.pool(x, simpler, implementation)

        def directed(f: ArrayFunction) -> ArrayFunction:
            return functools.partial(_transposed, f, result.shape) if self.backward else f

        if _sharding.is_sharded(operand) or _sharding.is_sharded(result):
            if not is_static(*operand.shape, *result.shape):
                whole = directed(functools.partial(pool, simpler=pooling))
                return functools.partial(_sharding.partitioned_by_xla, whole, result=result)
            avals = (result, operand) if self.backward else (operand, result)
            sharded = _sharding.ShardedPooling(pooling, *avals)
            f = functools.partial(sharded.pool_shard, pool, backward=self.backward, exact=exact)
            local = (lambda g: _transposed(f, sharded.cells_of_shard(g), g)) if self.backward else f
            return functools.partial(
                sharded.on_each_shard, local, result=result, backward=self.backward
            )
        if _borders.bordered_axes(pooling):
            bordered = _borders.pool_padded if implementation == "xla" else _borders.pool_by_rims
            # The gradient adds the borders to their cells, which must not be in low precision.
            return directed(
                lambda x: bordered(pool, widen(x) if self.backward else x, pooling).astype(x.dtype)
            )
        if implementation == "xla" and self.backward:
            return functools.partial(_xla_lowering.backward, pooling=pooling)
        if implementation == "xla":
            return functools.partial(_xla_lowering.forward, pooling=pooling, exact=exact)
        if _symbolic.symbolic_axes(pooling):
            return directed(lambda x: _symbolic.pool_written_out(pool, x, pooling, exact=exact))
        return None
