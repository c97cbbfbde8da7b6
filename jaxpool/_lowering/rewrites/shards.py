"""Pooling on explicit meshes, where an array's type says which of its axes are sharded.

Each device pools its own shard in a shard_map, so XLA's partitioner sees no pooling at all.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxpool._core.dtypes import widen
from jaxpool._core.floats import exact_quotient
from jaxpool._core.geometry import AdaptiveAxis, Axis, FixedAxis, Pooling, Size
from jaxpool._core.mesh_types import devices_of, is_sharded, names_of, splits_of, with_splits
from jaxpool._lowering.request import ArrayFunction, Pool, Request, transposed
from jaxpool._lowering.rewrites import eight_bit
from jaxpool._lowering.rewrites.halos import Slabs
from jaxpool._lowering.xla import division


def _splits_symbolic_axis(pooling: Pooling, *avals: Any) -> bool:
    """Whether a pooled axis is both sharded and symbolic, in any of `avals`."""
    return any(
        split and not axis.is_static
        for aval in avals
        for split, axis in zip(splits_of(aval, pooling.positions), pooling.axes, strict=True)
    )


def _partitioned_by_xla(
    f: Callable[[jax.Array], jax.Array], x: jax.Array, result: Any
) -> jax.Array:
    """Runs `f(x)` as on an auto mesh, which leaves the sharding to XLA's partitioner.

    This serves sharded axes of symbolic size, since slabs and their halos need static sizes.
    """
    mesh = result.sharding.mesh
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(f, axes=mesh.explicit_axes, out_sharding=result.sharding)(x)


def _has_slabs(axis: Axis, devices: int) -> bool:
    """Whether `axis` can stay sharded, which needs halos shorter than the whole axis."""
    if isinstance(axis, AdaptiveAxis):
        return True  # no window straddles a shard
    return max(Slabs(axis, devices).halos) < axis.size


class ShardedPooling:
    """How each device does its share of a pooling.

    `cells` and `windows` are the avals of the forward input and output. A global axis is summed on
    each device and then across devices. Another sharded axis stays sharded if its cells and windows
    are split alike and `_has_slabs` holds. Otherwise it is gathered.
    """

    def __init__(self, pooling: Pooling, cells: Any, windows: Any) -> None:
        self._pooling = self.local = pooling
        self._slabs: dict[int, Slabs] = {}
        # The mesh axes of each pooled axis whose windows stay sharded, by position.
        self._names: dict[int, tuple[str, ...]] = {}
        self._summed: tuple[str, ...] = ()  # the mesh axes that one window spans
        cell_splits, window_splits = (
            list(splits_of(aval, pooling.positions)) for aval in (cells, windows)
        )
        for i, (position, axis) in enumerate(pooling.items()):
            split, alike = cell_splits[i], cell_splits[i] == window_splits[i]
            devices = devices_of(cells.sharding, split)
            local: Axis = axis
            if devices == 1 and alike:
                continue
            if axis.is_global:
                local = AdaptiveAxis(axis.size // devices, 1, position in pooling.area_axes())
                self._summed += names_of(split)
            elif not (alike and _has_slabs(axis, devices)):
                cell_splits[i] = window_splits[i] = None  # gather the whole axis on every device
            elif isinstance(axis, FixedAxis):
                self._slabs[position] = Slabs(axis, devices)
                self._names[position], local = names_of(split), self._slabs[position].local_axis
            else:
                local = AdaptiveAxis(axis.size // devices, axis.windows // devices, axis.by_area)
                self._names[position] = names_of(split)
            self.local = self.local.with_axis(position, local)
        self._cells = with_splits(cells, pooling.positions, cell_splits)
        self._windows = with_splits(windows, pooling.positions, window_splits)

    def mapped(self, f: Callable[[Any], Any], x: Any, result: Any, *, backward: bool) -> Any:
        """Runs `f` on each shard of `x`, and gives the output the sharding of the aval `result`.

        Both may be lists of arrays that are sharded alike.
        """
        before, after = (self._windows, self._cells) if backward else (self._cells, self._windows)
        mesh = before.mesh.abstract_mesh
        with jax.sharding.use_abstract_mesh(mesh):
            y = jax.shard_map(
                f,
                in_specs=(before.spec,),
                out_specs=after.spec,
                axis_names=set(mesh.explicit_axes),
                check_vma=False,
            )(jax.sharding.reshard(x, before))
            return jax.sharding.reshard(y, result.sharding)

    def extended(self, x: jax.Array) -> jax.Array:
        """One device's cells with their halos, which `local` pools."""
        for position, slabs in self._slabs.items():
            x = slabs.extend(x, position, self._names[position])
        return x

    def cells_of_shard(self, g: jax.Array) -> tuple[Size, ...]:
        """The shape of one device's cells, given its shard `g` of the cotangent."""
        shape = list(self.local.result_shape(g.shape, backward=True))
        for position, slabs in self._slabs.items():
            shape[position] = slabs.cells
        return tuple(shape)

    def pool_shard(self, pool: Pool, x: jax.Array, *, backward: bool, exact: bool) -> jax.Array:
        """Computes one device's windows. If `backward`, the caller transposes this function."""
        pooling = self._pooling
        divides_later = bool(self._summed) or (
            pooling.divisor is None
            and any(
                pooling.rounding
                or division.shared_count(slabs.axis, pooling.count_include_pad) is None
                for slabs in self._slabs.values()
            )
        )
        adds_halos = backward and any(any(slabs.halos) for slabs in self._slabs.values())

        def summed(y: jax.Array) -> jax.Array:
            y = pool(self.extended(y), self.local.undivided())
            # Going backward, every device already holds the whole cotangent of this sum, so there
            # is no psum to transpose.
            return lax.psum(y, self._summed) if self._summed and not backward else y

        dtype = pooling.result_dtype(x.dtype)
        if not divides_later:
            return pool(self.extended(widen(x) if adds_halos else x), self.local).astype(dtype)
        if pooling.area_axes():  # sums by area could overflow, so this is a mean of means
            means = pool(self.extended(widen(x)), self.local)
            devices = devices_of(self._cells, self._summed)
            if backward:
                return (means / devices).astype(dtype)
            total = lax.psum(means, self._summed)
            return exact_quotient(total, jnp.asarray(devices, total.dtype)).astype(dtype)
        shards = {position: lax.axis_index(names) for position, names in self._names.items()}
        if pooling.rounding:
            return eight_bit.rounded_means(summed, x, pooling, pooling.rounding, shards)
        return division.means_from_sums(summed, x, pooling, exact=exact, shards=shards)


def on_each_shard(request: Request) -> ArrayFunction | None:
    pooling, operand, result = request.pooling, request.operand, request.result
    if not (is_sharded(operand) or is_sharded(result)):
        return None
    pool = functools.partial(eight_bit.pool_any_integers, request)
    if _splits_symbolic_axis(pooling, operand, result):
        whole = request.directed(functools.partial(pool, simpler=pooling))
        return functools.partial(_partitioned_by_xla, whole, result=result)
    backward = request.backward
    sharded = ShardedPooling(pooling, *((result, operand) if backward else (operand, result)))
    f = functools.partial(sharded.pool_shard, pool, backward=backward, exact=request.xla_divides)
    local = (lambda g: transposed(f, sharded.cells_of_shard(g), g)) if backward else f
    return functools.partial(sharded.mapped, local, result=result, backward=backward)
