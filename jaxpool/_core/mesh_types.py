"""Reads and changes the sharding that an array's type carries on an explicit mesh."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding

from jaxpool._core.geometry import Size

Split = str | tuple[str, ...] | None  # the mesh axes that one array axis is sharded over


def names_of(split: Split) -> tuple[str, ...]:
    return (split,) if isinstance(split, str) else split or ()


def devices_of(sharding: NamedSharding, split: Split) -> int:
    return math.prod(sharding.mesh.shape[name] for name in names_of(split))


def splits_of(aval: Any, positions: Sequence[int]) -> tuple[Split, ...]:
    return tuple(aval.sharding.spec.partitions[p] for p in positions)


def even_splits(aval: Any, positions: Sequence[int], shape: Sequence[Size]) -> tuple[Split, ...]:
    """The splits of `aval` at `positions`, carried over to an array of `shape`.

    An axis whose new size does not divide evenly among its devices is replicated instead.
    """
    return tuple(
        split if shape[p] % devices_of(aval.sharding, split) == 0 else None
        for p, split in zip(positions, splits_of(aval, positions), strict=True)
    )


def with_splits(aval: Any, positions: Sequence[int], splits: Sequence[Split]) -> NamedSharding:
    spec, new = aval.sharding.spec, dict(zip(positions, splits, strict=True))
    partitions = [new.get(p, split) for p, split in enumerate(spec.partitions)]
    return aval.sharding.update(spec=spec.update(partitions=partitions))


def is_sharded(aval: Any) -> bool:
    spec = aval.sharding.spec
    return any(spec.partitions) or bool(spec.reduced or spec.unreduced)


def sharded_like(x: jax.Array, other: jax.Array) -> jax.Array:
    """`x`, sharded like `other` on axes where their sizes match, and replicated on the rest."""
    own, aval = jax.typeof(x), jax.typeof(other)
    pairs = zip(x.shape, other.shape, aval.sharding.spec.partitions, strict=False)
    splits = tuple(split if n == m else None for n, m, split in pairs)
    if splits == splits_of(own, range(x.ndim)):
        return x
    with jax.sharding.use_abstract_mesh(aval.sharding.mesh):
        return jax.sharding.reshard(x, jax.P(*splits))


def varying_like(x: jax.Array, other: jax.Array) -> jax.Array:
    """`x`, typed as varying over every shard_map axis that `other` varies over.

    A multiplication would do that too, but checkify reports any NaN that passes through one.
    """
    return jnp.where(jax.lax.full_like(other, 1, bool, shape=()), x, x)


def alike(x: jax.Array, other: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Gives `x` and `other`, which broadcasts to `x`, matching shardings.

    Inside a shard_map, `x` is also made to vary over every mesh axis that `other` varies over.
    """
    joint = jnp.ones_like(x) * jnp.ones_like(other, x.dtype)
    if jax.typeof(joint) != jax.typeof(x):
        x = varying_like(sharded_like(x, joint), joint)
    return x, sharded_like(other, x)


def plainly_sharded(x: jax.Array) -> jax.Array:
    """`x`, typed as neither reduced nor unreduced. A nonlinear map cannot work on partial sums."""
    sharding = jax.typeof(x).sharding
    if not (sharding.spec.reduced or sharding.spec.unreduced):
        return x
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        return jax.sharding.reshard(x, jax.P(*sharding.spec.partitions))
