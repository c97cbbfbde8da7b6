"""Floating-point arithmetic that XLA must not approximate, or that exceeds a dtype's range."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def exact_quotient(sums: jax.Array, divisors: jax.Array) -> jax.Array:
    """`sums / divisors`, written so that XLA keeps it a division.

    XLA turns a division by a constant or a broadcast into a multiplication by the reciprocal, which
    rounds twice. Making the divisor depend on the sum prevents that.
    """
    return sums / jnp.where(jnp.isnan(sums), sums, divisors)


def power_of_two(exponent: jax.Array, dtype: np.dtype) -> jax.Array:
    """Exactly `2**exponent`, with the exponent clipped to the range of normal numbers."""
    info = np.finfo(dtype)
    biased = exponent.clip(info.minexp, info.maxexp - 1) + (info.maxexp - 1)
    return lax.bitcast_convert_type(biased << info.nmant, dtype)


class Unbounded(NamedTuple):
    """Numbers held as `fraction * 2**exponent`, so that they can exceed the range of a float.

    A zero, an infinity or a NaN is stored as the fraction.
    """

    fraction: jax.Array
    exponent: jax.Array

    @classmethod
    def of(cls, x: jax.Array) -> Self:
        """Splits `x` so that 1 <= |fraction| < 2. Subnormal numbers count as zero."""
        info = np.finfo(x.dtype)
        bias, field = info.maxexp - 1, (2 * info.maxexp - 1) << info.nmant
        bits = lax.bitcast_convert_type(x, f"int{info.bits}")
        fraction = lax.bitcast_convert_type(bits & ~field | bias << info.nmant, x.dtype)
        fraction = jnp.where(bits & field == 0, 0, jnp.where(bits & field == field, x, fraction))
        return cls(fraction, ((bits & field) >> info.nmant) - bias)

    def rounded(self, shift: int = 0) -> jax.Array:
        """These numbers times `2**shift`, as ordinary floats, which may overflow or underflow."""
        exponent, dtype = self.exponent + shift, self.fraction.dtype
        half = exponent >> 1
        return self.fraction * power_of_two(half, dtype) * power_of_two(exponent - half, dtype)

    def sums(self, pool: Callable[[jax.Array], jax.Array]) -> Self:
        """Applies the sum pool `pool` to these numbers.

        It pools at three scales, and each window takes the largest scale at which its sum is
        finite. A term that underflows there is negligible beside those that overflowed at the next
        larger scale. Together the scales span the products and quotients of any two floats.
        """
        step = np.finfo(self.fraction.dtype).maxexp * 5 // 4
        best = pool(self.rounded(-step))
        shifts = jnp.full_like(best, -step, self.exponent.dtype)
        for shift in 0, step:
            sums = pool(self.rounded(shift))
            best = jnp.where(jnp.isfinite(sums), sums, best)
            shifts = jnp.where(jnp.isfinite(sums), shift, shifts)
        found = self.of(best)
        return type(self)(found.fraction, found.exponent - shifts)


def toward_one(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """A power of two for each slice of `x` along `axes`, which scales that slice toward 1.

    If all the slice's nonzero magnitudes lie on one side of 1, the factor brings the nearest into
    [1, 2). Otherwise the factor is 1. So multiplying by it neither overflows nor underflows.
    """
    sizes = abs(lax.stop_gradient(x))
    largest = sizes.max(axes, keepdims=True)
    least = jnp.where(sizes > 0, sizes, np.inf).min(axes, keepdims=True)
    nearest = jnp.where(largest > 0, jnp.minimum(jnp.maximum(least, 1), largest), 1)
    return power_of_two(-Unbounded.of(nearest).exponent, x.dtype)
