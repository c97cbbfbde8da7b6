"""Passes arrays to the unweighted primitives, converted to a dtype that those support."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxpool._core import mesh_types
from jaxpool._core.dtypes import NATIVE_DTYPES, result_dtype, sum_dtype, widen
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._primitives import moments, plain


# This is one jitted call, so that an eager pooling is one dispatch.
@functools.partial(jax.jit, static_argnums=(1, 2), inline=jax.Inline.JAX_EARLY)
def pool_any_dtype(x: jax.Array, pooling: Pooling, implementation: Implementation) -> jax.Array:
    dtype = result_dtype(x.dtype)
    if jnp.iscomplexobj(x):
        return jax.lax.complex(
            *(pool_any_dtype(part, pooling, implementation) for part in (x.real, x.imag))
        )
    if x.dtype in NATIVE_DTYPES:
        return plain.pool(x, pooling, implementation)
    return plain.pool(widen(x), pooling, implementation).astype(dtype)


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=jax.Inline.JAX_EARLY)
def moments_of_any_dtype(
    inputs: Sequence[jax.Array], pooling: Pooling, ddof: int, implementation: Implementation
) -> list[jax.Array]:
    dtype = inputs[0].dtype
    if dtype != inputs[-1].dtype:  # neither may be rounded to the other's half precision
        dtype = jnp.promote_types(*(sum_dtype(x.dtype) for x in inputs))
    read = dtype if dtype in NATIVE_DTYPES else sum_dtype(dtype)
    inputs = jnp.broadcast_arrays(*(mesh_types.plainly_sharded(x).astype(read) for x in inputs))
    if len(inputs) == 2:
        x, y = mesh_types.alike(*inputs)
        inputs = [x, mesh_types.alike(y, x)[0]]
    found = moments.forward_p.bind(
        *inputs, pooling=pooling, ddof=ddof, implementation=implementation
    )
    return [moment.astype(result_dtype(dtype)) for moment in found]
