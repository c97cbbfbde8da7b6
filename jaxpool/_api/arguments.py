"""The forms that the public functions' arguments may take, and the errors for all others."""

import numbers
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from jaxpool._api import arrays
from jaxpool._api.arrays import Array, ArrayLike
from jaxpool._api.window import Window
from jaxpool._core.dtypes import BYTE_DTYPES, sum_dtype
from jaxpool._core.geometry import (
    Implementation,
    Rounding,
    Size,
    is_static,
)

# These are `type` statements so that `help` shows their names rather than their expansions.
type Int = int | np.integer[Any]
type Ints = Int | Sequence[Int] | NDArray[np.integer[Any]] | jax.Array
type WindowShape = Ints | Window | Sequence[Int | Window]
type OptionalInts = Ints | Sequence[Int | None]
type Padding = str | Ints | Sequence[Ints]
type PadModes = str | Sequence[str]

LIMIT = 2**31  # window extents, strides and padding stay below this


def is_sequence(value: object) -> bool:
    if isinstance(value, int | tuple | list):  # a fast path for the usual types
        return not isinstance(value, int)
    if hasattr(value, "ndim"):  # an array of any library
        return bool(value.ndim)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def entries_of(sequence: Any) -> list[Any]:
    """The entries of `sequence`, as a list.

    A concrete JAX array is read with `tolist`, because under `jit` indexing it would give tracers.
    """
    is_concrete = isinstance(sequence, jax.Array) and not isinstance(sequence, jax.core.Tracer)
    return sequence.tolist() if is_concrete else list(sequence)


class Call:
    """Holds the inputs of one call to a public function, and checks the other arguments.

    `refuse` raises the errors, which name the argument, its value and the shape of the inputs.
    """

    def __init__(self, inputs: ArrayLike, name: str = "inputs") -> None:
        if not arrays.is_array(inputs):
            raise TypeError(f"{name} must be an array, not {type(inputs).__name__}")
        array, self._name = arrays.as_array(name, inputs), name
        self.shape: tuple[Size, ...] = array.shape
        self.dtype = array.dtype  # the dtype before `without_wrapping`
        if not arrays.holds_numbers(self.dtype):
            self.refuse(f"{name}.dtype", self.dtype, "must hold numbers", TypeError)
        self.inputs = arrays.without_wrapping(array)
        self._given = inputs

    def refuse(
        self, name: str, value: object, reason: str, error: type[Exception] = ValueError
    ) -> NoReturn:
        raise error(f"{name}={value!r} {reason} ({self._name} has shape {self.shape})")

    def _static(self, name: str, value: object, entry: Any) -> Any:
        """`entry`, a part of the argument `value`, as a Python scalar if it is a 0-d array."""
        if isinstance(entry, jax.core.Tracer):
            reason = "is traced, but must be static: close over it or list it in static_argnames"
            self.refuse(name, value, reason, TypeError)
        return entry.item() if getattr(entry, "ndim", None) == 0 else entry

    def integer(self, name: str, value: object, entry: object, minimum: int | None = None) -> int:
        """`entry`, a part of the argument `value`, as an int."""
        number = entry if type(entry) is int else self._static(name, value, entry)
        if isinstance(number, bool) or not isinstance(number, int):
            self.refuse(name, value, f"has {entry!r} where an integer belongs", TypeError)
        if minimum is not None and number < minimum:
            self.refuse(name, value, f"must be at least {minimum}")
        return number

    def size(self, name: str, value: object, entry: object, minimum: int | None = None) -> Size:
        """Like `integer`, but `entry` may be symbolic."""
        if type(entry) is int or is_static(entry):
            return self.integer(name, value, entry, minimum)
        return entry

    def per_axis(self, name: str, value: Any, rank: int) -> list[Any]:
        """One entry for each of `rank` pooled axes; a lone value serves all."""
        if not is_sequence(value):
            return [value] * rank
        if len(value) != rank:
            self.refuse(name, value, f"has {len(value)} entries where the pooled axes need {rank}")
        return entries_of(value)

    def integers(self, name: str, value: Any, rank: int, minimum: int = 1) -> list[int]:
        return [self.integer(name, value, v, minimum) for v in self.per_axis(name, value, rank)]

    def sizes(self, name: str, value: Any, rank: int, minimum: int = 1) -> list[Size]:
        return [self.size(name, value, v, minimum) for v in self.per_axis(name, value, rank)]

    def flag(self, name: str, value: object) -> bool:
        flag = value if type(value) is bool else self._static(name, value, value)
        if not isinstance(flag, int) or flag not in (0, 1):
            self.refuse(name, value, "must be True or False", TypeError)
        return bool(flag)

    def choice(self, name: str, value: object, choices: Sequence[str | None]) -> None:
        if not isinstance(value, str | None) or value not in choices:
            self.refuse(name, value, f"must be one of {', '.join(map(repr, choices))}")

    def implementation(self, value: Any) -> Implementation:
        self.choice("implementation", value, (None, "ffi", "xla"))
        return value

    def array(self, name: str, value: Any, *, is_real: bool) -> Array:
        """Converts and checks an array argument. It may be traced, unlike the static ones."""
        array = arrays.as_array(name, value)
        if not arrays.holds_numbers(array.dtype):
            self.refuse(name, value, "must hold numbers", TypeError)
        if is_real and array.dtype.kind == "c":
            self.refuse(name, value, "is complex, where a real number belongs", TypeError)
        own, whole = arrays.labels_of(value), arrays.labels_of(self._given)
        if own and whole and own != whole[-len(own) :]:
            reason = f"would be matched to {whole} by position: use its broadcast_like method"
            self.refuse(f"{name}.dims", own, reason)
        return array

    def divisor(self, value: object, tap_scale: float = 1) -> float | None:
        """The divisor for sums whose taps have been divided by `tap_scale`."""
        if value is None:
            return None
        number = self._static("divisor_override", value, value)
        if isinstance(number, bool) or not isinstance(number, numbers.Real):
            self.refuse("divisor_override", value, "must be a real number", TypeError)
        sums = np.finfo(sum_dtype(self.dtype))
        least = float(sums.smallest_normal)
        if not (tap_scale and least * abs(tap_scale) <= abs(number) <= abs(tap_scale) / least):  # type: ignore[operator]
            reason = (
                f"must have a magnitude from {least:.3g} to {1 / least:.3g} for {sums.dtype} sums"
            )
            reason += "" if tap_scale == 1 else ", once it is divided by the largest taps"
            self.refuse("divisor_override", value, reason)
        return float(number) / tap_scale

    def rounding(self, zero_point: object, ties: object) -> Rounding:
        if self.dtype not in BYTE_DTYPES:
            self.refuse("inputs.dtype", self.dtype.name, "must be int8 or uint8", TypeError)
        zero, limits = self.integer("zero_point", zero_point, zero_point), np.iinfo(self.dtype)
        if not limits.min <= zero <= limits.max:
            self.refuse("zero_point", zero_point, f"is outside the range of {self.dtype}")
        self.choice("ties", ties, ("even", "away"))
        return Rounding(zero, ties == "away")
