"""Sums of the taps that count in a tapered window, which are its factor of the divisor."""

from typing import Any

import numpy as np

from jaxpool._core.geometry import Taps


def between(taps: Taps, first: Any, end: Any, dtype: np.dtype) -> Any:
    """The sums of taps[first:end], for arrays of indices from NumPy or from JAX.

    Each is a difference of two running totals. Those start from the end of the window whose
    skipped taps are the smaller, so that the far tail of a Gaussian is not lost beside its centre.
    Each total is a pair of numbers of `dtype`, so that float32 loses nothing in the difference.
    """
    xp, values = first.__array_namespace__(), np.array(taps)

    def totals(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums before each index, and the negated sums from each index on."""
        return np.append(0, numbers.cumsum()), -np.append(numbers[::-1].cumsum()[::-1], 0)

    def difference(running: np.ndarray) -> Any:
        head = running.astype(dtype)
        high, low = xp.asarray(head), xp.asarray((running - head).astype(dtype))
        return (high[end] - high[first]) + (low[end] - low[first])

    before, after = (xp.asarray(abs(sizes).astype(dtype)) for sizes in totals(abs(values)))
    return xp.where(before[first] <= after[end], *map(difference, totals(values)))
