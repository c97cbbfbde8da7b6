"""Passes an array to the pooling primitive, converted to a dtype that the primitive supports."""

import functools

import jax
import jax.numpy as jnp

from jaxpool._core.dtypes import NATIVE_DTYPES, result_dtype, widen
from jaxpool._core.geometry import Implementation, Pooling
from jaxpool._primitives import plain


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
