"""`Window`, the taps of a tapered window."""

import math
import numbers
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike


def _static_numbers(name: str, value: Any) -> np.ndarray:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        raise TypeError(
            f"{name} is traced, but a Window is static: work it out with NumPy, or outside of jit. "
            "To learn taps, use a convolution"
        )
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill them with 0 to leave those taps out")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name}={value!r} must be one list of numbers") from error
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name}={value!r} must be real numbers")
    return array.astype(np.float64)


class Window:
    """The taps of a window along one axis. It may stand for any int in `window_shape`.

    Tap j weighs the j-th cell of each window, and nothing is flipped. A result is divided by the
    sum of the taps that count, so they need no normalising. A tap of 0 has no effect, even on NaN.
    A `Window` is immutable and hashable, so it can be a static argument of `jit`.

    Args:
      taps: one or more finite real numbers, which must not be traced.

    Examples:
      >>> from jaxpool import avg_pool
      >>> avg_pool(jnp.array([4, 8, 16]), Window([1, 3]), 1, "CAUSAL", False, axes=0).tolist()
      [4.0, 7.0, 14.0]
    """

    __slots__ = ("_taps",)

    def __init__(self, taps: "ArrayLike | Window") -> None:
        array = _static_numbers("taps", taps)
        if array.ndim != 1:
            raise ValueError(
                f"taps must be one list of numbers, not of shape {array.shape}: pass a Window for "
                "each axis"
            )
        if not array.size:
            raise ValueError("taps is empty, but a Window needs at least one")
        if not np.isfinite(array).all():
            j = np.isfinite(array).argmin()
            raise ValueError(f"taps must be finite, but tap {j} is {array[j]}")
        self._taps: tuple[float, ...] = tuple(array.tolist())

    @classmethod
    def gaussian(cls, sigma: float, size: int | None = None) -> Self:
        """Samples exp(-u**2 / (2 * sigma**2)), where u is a tap's distance from the centre.

        Args:
          sigma: the standard deviation, in taps.
          size: the number of taps. The default is SciPy's, 2 * int(4 * sigma + 0.5) + 1.

        Examples:
          >>> len(Window.gaussian(1.5))
          13
        """
        width = _static_numbers("sigma", sigma)
        if width.ndim or not 0 < width < math.inf:
            raise ValueError(f"sigma={sigma!r} must be one finite number above 0")
        if size is None:
            size = 2 * int(4 * width + 0.5) + 1
        elif not isinstance(size, numbers.Integral) or isinstance(size, bool):
            raise TypeError(f"size={size!r} must be a static integer")
        if not 1 <= size < 2**31:
            raise ValueError(f"size={size!r} must be at least 1, and below 2**31")
        squares = (np.arange(size) - (size - 1) / 2) ** 2
        with np.errstate(over="ignore"):
            taps = np.exp(-squares / width / width / 2)
        if not taps.any():  # an even size has no tap at the centre
            raise ValueError(f"sigma={sigma!r} is so small that all {size} taps are 0")
        return cls(taps)

    @property
    def taps(self) -> tuple[float, ...]:
        return self._taps

    def __len__(self) -> int:
        return len(self._taps)

    def __iter__(self) -> Iterator[float]:
        return iter(self._taps)

    def __getitem__(self, index: int) -> float:
        return self._taps[index]

    def __eq__(self, other: object) -> bool:
        return self._taps == other._taps if isinstance(other, Window) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._taps)

    def __repr__(self) -> str:
        shown = [*map(repr, self._taps)] if len(self) <= 64 else [*map(repr, self._taps[:3]), "..."]
        return f"Window([{', '.join(shown)}])"
