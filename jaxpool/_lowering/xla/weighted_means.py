"""Weighted means and their transposes, as plain poolings between elementwise operations.

The usual arithmetic multiplies, sums and divides in one floating-point type. That fails for very
large or very small weights, whose scale should not matter. So the program tests its operands at run
time, and switches to `Unbounded` numbers if an intermediate value might leave the type's range.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._core.dtypes import widen
from jaxpool._core.floats import Unbounded, exact_quotient
from jaxpool._lowering.request import ArrayFunction

_MOST_TERMS = 2.0**32  # the range check leaves room for sums of this many terms


def _weighted(cells: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.where(weights != 0, cells, 0) * weights


@dataclasses.dataclass(frozen=True)
class WeightedMeans:
    """Three ways to compute a weighted primitive. Each takes its operands and gives its result."""

    backward: bool
    sums: ArrayFunction  # sums each window
    spread: ArrayFunction  # the transpose of `sums`
    is_global: bool
    least_tap: float  # a term is multiplied by as little as this on its way into a sum

    def in_range(self, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array) -> jax.Array:
        """Uses ordinary floats, so products and totals must stay within their range."""
        has_mean = totals != 0
        divisors = jnp.where(has_mean, totals, 1)
        if self.backward:
            shares = jnp.where(has_mean, widen(x), 0) / divisors
            return _weighted(self.spread(shares), w).astype(x.dtype)
        sums = self.sums(_weighted(widen(x), w))
        means = exact_quotient(jnp.where(has_mean, sums, 0), divisors)
        return jnp.where(has_mean, means, fill).astype(x.dtype)

    def unbounded(
        self, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array
    ) -> jax.Array:
        """Handles finite numbers of any magnitude, at the cost of three poolings for each sum."""

        def product(a: Unbounded, b: Unbounded) -> Unbounded:
            return Unbounded(_weighted(a.fraction, b.fraction), a.exponent + b.exponent)

        def over_totals(a: Unbounded) -> Unbounded:
            fraction = exact_quotient(a.fraction, divisors.fraction)
            return Unbounded(jnp.where(has_mean, fraction, 0), a.exponent - divisors.exponent)

        cells, weights = Unbounded.of(widen(x)), Unbounded.of(w)
        divisors = weights.sums(self.sums)
        has_mean = (totals != 0) & (divisors.fraction != 0)
        if self.backward:
            shares = over_totals(cells)
            if not self.is_global:  # a global pool's spread is only a broadcast
                shares = shares.sums(self.spread)
            return product(shares, weights).rounded().astype(x.dtype)
        sums = product(cells, weights).sums(self.sums)
        return jnp.where(has_mean, over_totals(sums).rounded(), fill).astype(x.dtype)

    def at_any_scale(
        self, x: jax.Array, w: jax.Array, totals: jax.Array, fill: jax.Array
    ) -> jax.Array:
        """Uses `in_range` where a run-time check finds that safe, and otherwise `unbounded`."""
        if self.backward and self.is_global:
            return self.unbounded(x, w, totals, fill)
        # Weights from `exp` reach down to the smallest float, but seldom up to the largest. Scaling
        # them up by this power of two keeps their products in range.
        scale = 2.0 ** (np.finfo(w.dtype).maxexp // 4)
        # The `where` keeps XLA from moving the scale onto another factor of the product.
        high_w, high_totals = (jnp.where(a != 0, a * scale, 0) for a in (w, totals))
        return jax.lax.cond(
            self._leaves_range(x, high_w, high_totals),
            lambda: self.unbounded(x, w, totals, fill),
            lambda: self.in_range(x, high_w, high_totals, fill),
        )

    def _leaves_range(self, x: jax.Array, w: jax.Array, totals: jax.Array) -> jax.Array:
        """Whether `in_range` might overflow or underflow."""
        info = np.finfo(w.dtype)
        x, factors, most = widen(x), totals if self.backward else w, float(info.max) / _MOST_TERMS
        terms = abs(x / jnp.where(totals != 0, totals, 1) if self.backward else x * w)
        outside = (terms < float(info.smallest_normal) / self.least_tap) | (terms > most)
        are_small = (abs(totals) <= most).all() & (abs(w) <= most).all()
        return (outside & (x != 0) & jnp.isfinite(x) & (factors != 0)).any() | ~are_small
