"""The dtypes that pooling takes, and the precision it sums them in."""

import jax
import jax.numpy as jnp
import numpy as np

BYTE_DTYPES = frozenset(map(jnp.dtype, ("int8", "uint8")))
NATIVE_DTYPES = BYTE_DTYPES | {*map(jnp.dtype, ("float32", "float64", "bfloat16", "float16"))}
MOST_EXACT_BYTES = 2**24 // 255  # float32 holds the sum of this many 8-bit numbers exactly


def result_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean. Integers and booleans are promoted as in `jnp.mean`."""
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype("float64" if dtype.itemsize == 8 else "float32")


def sum_dtype(dtype: np.dtype) -> np.dtype:
    dtype = result_dtype(dtype)
    return np.dtype("float32") if dtype.itemsize < 4 else dtype


def widen(x: jax.Array) -> jax.Array:
    """`x` in the precision that sums are kept in."""
    return x if x.dtype == sum_dtype(x.dtype) else x.astype(sum_dtype(x.dtype))
