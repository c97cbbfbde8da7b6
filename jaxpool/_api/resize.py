"""Means over the windows that bring an array to a given size."""

import jax

from jaxpool._api.arguments import (
    Call,
    Ints,
    OptionalInts,
)
from jaxpool._api.arrays import ArrayLike
from jaxpool._api.dispatch import pool_any_dtype
from jaxpool._api.windows import adaptive_pooling


def adaptive_avg_pool(
    inputs: ArrayLike,
    output_shape: OptionalInts,
    *,
    axes: Ints | None = None,
    implementation: str | None = None,
) -> jax.Array:
    """Averages `inputs` down, or up, to a given size.

    Of n cells, window i of m covers those from floor(i n / m) up to ceil((i + 1) n / m).

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      output_shape: the new size of each pooled axis; None keeps a size. A bare int needs `axes`.
      axes: the pooled axes. Channels first is (-2, -1).
      implementation: as in `avg_pool`.

    Returns:
      An array like `inputs`, with `output_shape` on the pooled axes.

    Examples:
      >>> adaptive_avg_pool(jnp.ones((8, 30, 40, 3)), (7, 7)).shape
      (8, 7, 7, 3)
      >>> adaptive_avg_pool(jnp.array([1, 2, 3, 4, 5]), 2, axes=0).tolist()
      [2.0, 4.0]
    """
    call = Call(inputs)
    pooling = adaptive_pooling(call, output_shape, axes)
    return pool_any_dtype(call.inputs, pooling, call.implementation(implementation))


def area_resize(
    inputs: ArrayLike,
    output_shape: OptionalInts,
    *,
    axes: Ints | None = None,
    implementation: str | None = None,
) -> jax.Array:
    """Resizes `inputs`, weighting each cell by its overlap with the result's. That keeps the mean.

    Of n cells, result i of m is the mean over the real interval [i n / m, (i + 1) n / m). The
    arguments and the result's dtype are those of `adaptive_avg_pool`.

    Examples:
      >>> area_resize(jnp.ones((480, 640, 3), "uint8"), (224, 224)).shape
      (224, 224, 3)
      >>> area_resize(jnp.array([0, 3, 9]), 2, axes=0).tolist()
      [1.0, 7.0]
    """
    call = Call(inputs)
    pooling = adaptive_pooling(call, output_shape, axes, by_area=True)
    return pool_any_dtype(call.inputs, pooling, call.implementation(implementation))
