"""Converts array-like arguments from any library into arrays that JAX reads correctly."""

from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxpool._core.dtypes import result_dtype
from jaxpool._core.geometry import is_static


class HasArray(Protocol):
    def __array__(self) -> Any: ...


class HasJaxArray(Protocol):
    def __jax_array__(self) -> Any: ...


type ArrayLike = jax.typing.ArrayLike | HasArray | HasJaxArray
type ArrayOrList = ArrayLike | Sequence[Any]
type Array = jax.Array | NDArray[Any]

# For each argument, the call to suggest when it is given a NumPy masked array.
_INSTEAD_OF_MASKED = {
    "inputs": "jaxpool.masked_avg_pool(a.data, ~np.ma.getmaskarray(a), ...)",
    "weights": "jaxpool.weighted_avg_pool(inputs, a.filled(0), ...), or for equal weights "
    "jaxpool.masked_avg_pool(inputs, ~np.ma.getmaskarray(a), ...)",
    "mask": "jaxpool.masked_avg_pool(inputs, a.filled(False), ...)",
    "fill_value": "jaxpool.masked_avg_pool(inputs, mask, ..., fill_value=np.ma.filled(a, np.nan))",
}
_INSTEAD_OF_MASKED["x"] = _INSTEAD_OF_MASKED["y"] = _INSTEAD_OF_MASKED["inputs"]


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__jax_array__")


def as_array(name: str, value: Any) -> Array:
    """Converts the argument `name`, which may be a nested list. Host data stays in NumPy."""
    if isinstance(value, jax.Array) or not is_static(value):
        return value if isinstance(value, jax.Array) else jnp.asarray(value)
    if isinstance(value, list | tuple):
        items = [item if np.isscalar(item) else as_array(name, item) for item in value]
        on_device = any(isinstance(item, jax.Array) for item in items)
        return jnp.asarray(items) if on_device else np.asarray(items)
    if hasattr(value, "__jax_array__"):
        return as_array(name, value.__jax_array__())
    array = np.asanyarray(value)  # a netCDF variable gives a masked array
    if hasattr(array, "mask"):
        raise TypeError(
            f"{name} is a masked array, whose mask would be ignored. For a masked array a, call "
            f"{_INSTEAD_OF_MASKED[name]}"
        )
    return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder())


def holds_numbers(dtype: np.dtype) -> bool:
    """Whether `dtype` is boolean or numeric.

    NumPy's type hierarchy will not do: it counts timedelta64 as an integer, and omits bfloat16.
    """
    kind = getattr(dtype, "kind", "")  # a PRNG key's dtype has no `kind`
    return kind in ("b", "i", "u", "f", "c") or (kind == "V" and jnp.issubdtype(dtype, jnp.number))


def without_wrapping(x: Array) -> Array:
    """Converts 64-bit NumPy integers to floats. Without x64, JAX would wrap them to 32 bits."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        return x.astype(result_dtype(x.dtype))
    return x


def labels_of(value: object) -> tuple[Any, ...] | None:
    """The axis names of an xarray `DataArray`, or None for a value that has none."""
    labels = getattr(value, "dims", None)
    return labels if isinstance(labels, tuple) else None
