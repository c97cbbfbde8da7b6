"""The public pooling functions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool import _primitives
from jaxpool._arguments import (
    LIMIT,
    Arguments,
    Array,
    Implementation,
    Ints,
    OptionalInts,
    Padding,
    adaptive_pooling,
    fixed_pooling,
)
from jaxpool._dtypes import NATIVE_DTYPES, result_dtype, sum_dtype, widen
from jaxpool._geometry import PadMode, Pooling, Size


def avg_pool(
    inputs: Array,
    window_shape: Ints,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    divisor_override: float | None = None,
    pad_mode: PadMode = "constant",
    implementation: Implementation = None,
) -> jax.Array:
    """Averages `inputs` over sliding windows. The first five parameters are Flax's.

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      window_shape: the number of taps along each pooled axis. A bare int needs `axes`.
      strides: the distance between windows, for all axes or for each. The default is 1.
      padding: "VALID", "SAME", "SAME_LOWER", "CAUSAL", an int, or for each axis an int or a
        (low, high) pair. Negative padding crops.
      count_include_pad: whether padded cells count toward the divisor.
      axes: the pooled axes. Channels first is (-2, -1).
      dilation: the distance between a window's taps, for all axes or for each.
      ceil_mode: adds a last, partial window where cells would be left over.
      divisor_override: divides every window's sum by this number; 1 gives a sum pool.
      pad_mode: what padded cells hold, by `jnp.pad`'s names.
      implementation: "ffi" for the custom call, "xla" for plain XLA operations, or None for the
        custom call wherever one is built.

    Returns:
      An array like `inputs`, with each pooled axis as long as its number of windows. Integers
      and booleans promote as in `jnp.mean`.
    """
    check = Arguments(inputs)
    pooling = fixed_pooling(
        check,
        window_shape,
        strides,
        padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
        pad_mode=pad_mode,
    )
    return _pool(inputs, pooling, check.implementation(implementation))


def adaptive_avg_pool(
    inputs: Array,
    output_shape: OptionalInts,
    *,
    axes: Ints | None = None,
    implementation: Implementation = None,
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
    """
    check = Arguments(inputs)
    pooling = adaptive_pooling(check, output_shape, axes)
    return _pool(inputs, pooling, check.implementation(implementation))


def masked_avg_pool(
    inputs: Array,
    mask: Array,
    window_shape: Ints,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    *,
    axes: Ints | None = None,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    pad_mode: PadMode = "constant",
    min_count: int = 1,
    fill_value: jax.typing.ArrayLike = float("nan"),
    implementation: Implementation = None,
) -> jax.Array:
    """Averages the cells of each window whose mask is true.

    Other cells have no effect, even if they are NaN, and zero padding is masked out. Arguments
    not listed here are those of `avg_pool`.

    Args:
      inputs: an array of shape (*batch, *pooled, channels), or of any shape if `axes` is given.
      mask: an array that broadcasts to `inputs`. Numbers are true unless zero, never weights.
      min_count: the fewest true cells that give a window a value.
      fill_value: the result of the other windows, whose gradient is zero.

    Returns:
      An array of the shape and dtype that `avg_pool` would give.
    """
    check = Arguments(inputs)
    sums = fixed_pooling(
        check,
        window_shape,
        strides,
        padding,
        axes=axes,
        dilation=dilation,
        ceil_mode=ceil_mode,
        count_include_pad=True,
        divisor_override=1,
        pad_mode=pad_mode,
    )
    least = check.integer("min_count", min_count, min_count, minimum=1)
    if least >= LIMIT:
        check.refuse("min_count", min_count, "must stay below 2**31")

    keep = check.array("mask", mask, np.dtype(bool))
    if not _broadcasts(keep.shape, check.shape):
        check.refuse("mask.shape", keep.shape, "does not broadcast to inputs")
    fill = check.array("fill_value", fill_value, sum_dtype(check.dtype))
    if not _broadcasts(fill.shape, shape := sums.result_shape(check.shape, backward=False)):
        check.refuse("fill_value.shape", fill.shape, f"does not broadcast to the result's {shape}")
    return _masked_pool(inputs, keep, fill, sums, least, check.implementation(implementation))


def _broadcasts(shape: tuple[Size, ...], full: tuple[Size, ...]) -> bool:
    pairs = zip(shape[::-1], full[::-1], strict=False)
    return len(shape) <= len(full) and all(size in (1, whole) for size, whole in pairs)


def _with_rank(x: jax.Array, rank: int) -> jax.Array:
    return jnp.expand_dims(x, range(rank - x.ndim))


# Each public function ends in one jitted call, so that it is one dispatch when called eagerly.
@functools.partial(jax.jit, static_argnums=(1, 2), inline=True)
def _pool(x: jax.Array, pooling: Pooling, implementation: Implementation) -> jax.Array:
    dtype = result_dtype(x.dtype)
    if jnp.iscomplexobj(x):
        return jax.lax.complex(*(_pool(part, pooling, implementation) for part in (x.real, x.imag)))
    if x.dtype in NATIVE_DTYPES:
        return _primitives.pool(x, pooling, implementation)
    return _primitives.pool(widen(x), pooling, implementation).astype(dtype)


@functools.partial(jax.jit, static_argnums=(3, 4, 5), inline=True)
def _masked_pool(
    x: jax.Array,
    mask: jax.Array,
    fill: jax.Array,
    sums: Pooling,
    min_count: int,
    implementation: Implementation,
) -> jax.Array:
    # The mask is broadcast along the pooled axes only, so that channels can share their counts.
    keep = _with_rank(mask.astype(bool), x.ndim)
    keep &= jnp.ones(sums.result_shape(keep.shape, backward=True), bool)
    wide = widen(x)
    total = _pool(jnp.where(keep, wide, 0), sums, implementation)
    count = _pool(keep.astype(wide.real.dtype), sums, implementation)
    divisor = jnp.maximum(count, 1)
    divide = _primitives.quotient_p.bind
    if jnp.iscomplexobj(x):  # a complex division would carry an infinity over to the other part
        mean = jax.lax.complex(*(divide(part, divisor) for part in (total.real, total.imag)))
    else:
        mean = divide(total, divisor)
    fill = _with_rank(fill.astype(wide.dtype), x.ndim)
    return jnp.where(count >= min_count, mean, fill).astype(result_dtype(x.dtype))
