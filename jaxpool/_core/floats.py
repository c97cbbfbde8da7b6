"""Floating-point arithmetic that XLA must not approximate, or that passes a dtype's range."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def exact_quotient(sums: jax.Array, divisors: jax.Array) -> jax.Array:
    """XLA turns a division by a constant or a broadcast into a multiplication by the reciprocal.

    So this makes the divisor depend on the sum.
    """
    return sums / jnp.where(jnp.isnan(sums), sums, divisors)


def power_of_two(exponent: jax.Array, dtype: np.dtype) -> jax.Array:
    """Exactly, or else the nearest one that is a normal number."""
    info = np.finfo(dtype)
    biased = exponent.clip(info.minexp, info.maxexp - 1) + (info.maxexp - 1)
    return lax.bitcast_convert_type(biased << info.nmant, dtype)


class Unbounded(NamedTuple):
    """The numbers `fraction * 2**exponent`. Zeros, infinities and NaNs are their own fraction."""

    fraction: jax.Array
    exponent: jax.Array

    @classmethod
    def of(cls, x: jax.Array) -> Self:
        """With fractions from 1 up to 2. Subnormal numbers count as zero."""
        info = np.finfo(x.dtype)
        bias, field = info.maxexp - 1, (2 * info.maxexp - 1) << info.nmant
        bits = lax.bitcast_convert_type(x, f"int{info.bits}")
        fraction = lax.bitcast_convert_type(bits & ~field | bias << info.nmant, x.dtype)
        fraction = jnp.where(bits & field == 0, 0, jnp.where(bits & field == field, x, fraction))
        return cls(fraction, ((bits & field) >> info.nmant) - bias)

    def rounded(self, shift: int = 0) -> jax.Array:
        """Times `2**shift`, as plain numbers again."""
        exponent, dtype = self.exponent + shift, self.fraction.dtype
        half = exponent >> 1
        return self.fraction * power_of_two(half, dtype) * power_of_two(exponent - half, dtype)

    def sums(self, pool: Callable[[jax.Array], jax.Array]) -> Self:
        """Of a sum pool. Each window takes the largest of three scales at which its sum is finite.

        Whatever underflows at that scale is too small to count beside what overflowed at the next.
        Together the scales span the products and quotients of any two numbers.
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
    """The powers of two that bring `x` up or down to 1, where along `axes` it all lies on one side.

    Zeros are left out. No other number overflows or underflows for it.
    """
    sizes = abs(lax.stop_gradient(x))
    largest = sizes.max(axes, keepdims=True)
    least = jnp.where(sizes > 0, sizes, np.inf).min(axes, keepdims=True)
    nearest = jnp.where(largest > 0, jnp.minimum(jnp.maximum(least, 1), largest), 1)
    return power_of_two(-Unbounded.of(nearest).exponent, x.dtype)
