"""Turns the public functions' arguments into a `Pooling`, or refuses them."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, get_args

import jax
import numpy as np
from numpy.typing import NDArray

from jaxpool._api import arrays
from jaxpool._api.arrays import Array, ArrayLike
from jaxpool._core.dtypes import BYTE_DTYPES, sum_dtype
from jaxpool._core.geometry import (
    AdaptiveAxis,
    Axis,
    FixedAxis,
    PadMode,
    Pooling,
    Rounding,
    Size,
    at_most,
    ceil_div,
    is_static,
    max_size,
    min_size,
)

# As `type` statements, these keep their names in `help`.
type Int = int | np.integer[Any]
type Ints = Int | Sequence[Int] | NDArray[np.integer[Any]] | jax.Array
type OptionalInts = Ints | Sequence[Int | None]
type Padding = str | Ints | Sequence[Ints]
type PadModes = str | Sequence[str]
# Only the lowering asks for the last two. They are "xla" with one operation, or one for each tap.
type Implementation = Literal["ffi", "xla", "reduce_window", "slices"] | None

LIMIT = 2**31  # window extents, strides and padding stay below this
_MOST_EXACT_TAPS = 2**16  # 8-bit numbers, whose sum float32 holds
_PADDING_NAMES = ("VALID", "SAME", "SAME_LOWER", "CAUSAL")
# What other libraries call the borders, and the `pad_mode` of each.
_BORDER_NAMES = {mode: mode for mode in get_args(PadMode)} | {
    "circular": "wrap",
    "periodic": "wrap",
    "replicate": "edge",
    "nearest": "edge",
    "mirror": "reflect",
    "zeros": "constant",
}


def is_sequence(value: object) -> bool:
    if isinstance(value, int | tuple | list):  # the usual cases, quickly
        return not isinstance(value, int)
    if hasattr(value, "ndim"):  # an array of any library
        return bool(value.ndim)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def entries_of(sequence: Any) -> list[Any]:
    """Under `jit`, indexing even a closed-over array would give traced values."""
    is_concrete = isinstance(sequence, jax.Array) and not isinstance(sequence, jax.core.Tracer)
    return sequence.tolist() if is_concrete else list(sequence)


class Arguments:
    """Checks the arguments of one call. Each error names an argument, its value and the shape."""

    def __init__(self, inputs: ArrayLike) -> None:
        if not arrays.is_array(inputs):
            raise TypeError(f"inputs must be an array, not {type(inputs).__name__}")
        array = arrays.as_array("inputs", inputs)
        self.shape: tuple[Size, ...] = array.shape
        self.dtype = array.dtype  # as it was given
        if not arrays.holds_numbers(self.dtype):
            self.refuse("inputs.dtype", self.dtype, "must hold numbers", TypeError)
        self.inputs = arrays.without_wrapping(array)
        self._given = inputs

    def refuse(
        self, name: str, value: object, reason: str, error: type[Exception] = ValueError
    ) -> NoReturn:
        raise error(f"{name}={value!r} {reason} (inputs has shape {self.shape})")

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
        """An argument that may be traced, and is to be broadcast against the inputs."""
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

    def divisor(self, value: object) -> float | None:
        if value is None:
            return None
        number = self._static("divisor_override", value, value)
        if isinstance(number, bool) or not isinstance(number, numbers.Real):
            self.refuse("divisor_override", value, "must be a real number", TypeError)
        sums = np.finfo(sum_dtype(self.dtype))
        least = float(sums.smallest_normal)
        if not least <= abs(number) <= 1 / least:  # type: ignore[operator]
            reason = (
                f"must have a magnitude from {least:.3g} to {1 / least:.3g} for {sums.dtype} sums"
            )
            self.refuse("divisor_override", value, reason)
        return float(number)

    def rounding(self, zero_point: object, ties: object) -> Rounding:
        if self.dtype not in BYTE_DTYPES:
            self.refuse("inputs.dtype", self.dtype.name, "must be int8 or uint8", TypeError)
        zero, limits = self.integer("zero_point", zero_point, zero_point), np.iinfo(self.dtype)
        if not limits.min <= zero <= limits.max:
            self.refuse("zero_point", zero_point, f"is outside the range of {self.dtype}")
        self.choice("ties", ties, ("even", "away"))
        return Rounding(zero, ties == "away")

    def positions(self, axes: Any, name: str, sizes: Any) -> list[int]:
        """The pooled axes, in the caller's order. `sizes` is the argument `name`."""
        rank = len(self.shape)
        if axes is not None:
            entries = entries_of(axes) if is_sequence(axes) else [axes]
            signed = [self.integer("axes", axes, axis) for axis in entries]
            if not all(-rank <= axis < rank for axis in signed):
                self.refuse("axes", axes, "names an axis that does not exist")
            positions = [axis % rank for axis in signed]
            if len(set(positions)) < len(positions):
                self.refuse("axes", axes, "repeats an axis")
        elif not is_sequence(sizes):
            self.size(name, sizes, sizes)
            reason = "leaves the number of pooled axes ambiguous: pass one entry per axis, or axes"
            self.refuse(name, sizes, reason)
        elif len(sizes) >= rank:
            reason = f"needs {len(sizes)} pooled axes before a channel axis; else pass axes"
            self.refuse(name, sizes, reason)
        else:
            positions = list(range(rank - 1 - len(sizes), rank - 1))
        for position in positions:
            if self.shape[position] == 0:
                self.refuse(name, sizes, f"pools axis {position}, which has size 0")
        return positions

    def pads(self, padding: Any, axes: Sequence[FixedAxis]) -> list[tuple[Size, Size]]:
        """The (low, high) padding of each of `axes`."""
        if isinstance(padding, str):
            if mode := _BORDER_NAMES.get(padding.lower()):
                reason = f"names a border, not its width: pass padding='SAME', pad_mode={mode!r}"
                self.refuse("padding", padding, reason)
            if padding.upper() not in _PADDING_NAMES:
                self.choice("padding", padding, _PADDING_NAMES)
            return [_named_padding(padding.upper(), axis) for axis in axes]
        pads = []
        for entry in self.per_axis("padding", padding, len(axes)):
            pair = entries_of(entry) if is_sequence(entry) else (entry, entry)
            if len(pair) != 2:
                self.refuse("padding", padding, "needs an integer or a (low, high) pair per axis")
            low, high = (self.size("padding", padding, side) for side in pair)
            if _reaches_limit(low, high):
                self.refuse("padding", padding, "must stay below 2**31")
            pads.append((low, high))
        return pads


def _reaches_limit(*sizes: Size) -> bool:
    return any(isinstance(size, int) and abs(size) >= LIMIT for size in sizes)


# Symbolic sizes are equal only if they are written alike, so these follow `jax.lax`'s formulas.
def _named_padding(name: str, axis: FixedAxis) -> tuple[Size, Size]:
    if name == "VALID":
        return 0, 0
    if name == "CAUSAL":
        return axis.extent - 1, 0
    span = (ceil_div(axis.size, axis.stride) - 1) * axis.stride + axis.extent
    total = max_size(span - axis.size, 0)
    low = total // 2 if name == "SAME" else total - total // 2
    return low, total - low


def _count_windows(axis: FixedAxis, ceil_mode: bool) -> Size:
    room = axis.size + axis.pad_low + axis.pad_high - axis.extent
    windows = room // axis.stride + 1
    if ceil_mode:
        starts = max_size(ceil_div(axis.size + axis.pad_low, axis.stride), windows)
        windows = min_size(ceil_div(room, axis.stride) + 1, starts)
    return max_size(windows, 0)


@functools.lru_cache(1024)  # eager calls come here every time
def _has_empty_window(axis: FixedAxis, count_include_pad: bool) -> bool:
    # Between two windows that count something, a window can count nothing only by stepping over
    # the whole counted range. Whether it does depends on its start modulo the dilation, and at
    # most `span` residues hit, so the first span + 1 windows show a miss if there is one.
    begin, end = axis.counted_range(count_include_pad)
    span = max(end - begin, 0)
    suspects = np.arange(min(span + 1, axis.windows) if axis.dilation > span else 1)
    starts = np.append(suspects, axis.windows - 1) * axis.stride - axis.pad_low
    first = np.maximum(starts, begin + (starts - begin) % axis.dilation)
    return bool((first >= np.minimum(starts + axis.extent, end)).any())


def _in_array_order(positions: Sequence[int], axes: Sequence[Axis], **rule: Any) -> Pooling:
    by_position = dict(zip(positions, axes, strict=True))
    ordered = tuple(sorted(positions))
    return Pooling(ordered, tuple(by_position[p] for p in ordered), **rule)


def fixed_pooling(
    check: Arguments,
    window_shape: Ints,
    strides: Ints | None,
    padding: Padding,
    *,
    axes: Ints | None,
    dilation: Ints,
    ceil_mode: bool,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    pad_mode: PadModes = "constant",
) -> Pooling:
    positions = check.positions(axes, "window_shape", window_shape)
    rank = len(positions)
    ceil_mode = check.flag("ceil_mode", ceil_mode)
    count_include_pad = check.flag("count_include_pad", count_include_pad)
    modes = check.per_axis("pad_mode", pad_mode, rank)
    for mode in modes if is_sequence(pad_mode) else [pad_mode]:
        check.choice("pad_mode", mode, get_args(PadMode))
    if modes and "constant" not in modes and not count_include_pad:
        reason = f"conflicts with {pad_mode=}, which pads with data"
        check.refuse("count_include_pad", False, reason)
    if strides is None or (is_sequence(strides) and len(strides) == 0):  # type: ignore[arg-type]
        strides = 1
    unpadded = [
        FixedAxis(check.shape[position], 0, window, stride, step)
        for position, window, stride, step in zip(
            positions,
            check.sizes("window_shape", window_shape, rank),
            check.sizes("strides", strides, rank),
            check.integers("dilation", dilation, rank),
            strict=True,
        )
    ]
    if not all(at_most(1, axis.stride) for axis in unpadded):
        check.refuse("strides", strides, "is symbolic, and may be 0")
    if _reaches_limit(*(axis.stride for axis in unpadded)):
        check.refuse("strides", strides, "must stay below 2**31")
    if _reaches_limit(*(axis.extent for axis in unpadded)):
        check.refuse("window_shape", window_shape, f"with {dilation=} spans 2**31 cells or more")

    pooled = []
    pads = check.pads(padding, unpadded)
    for position, axis, (low, high), mode in zip(positions, unpadded, pads, modes, strict=True):
        step = 1 if axis.window == 1 else axis.dilation
        border: Any = "constant" if at_most(low, 0) and at_most(high, 0) else mode
        axis = FixedAxis(axis.size, 0, axis.window, axis.stride, step, low, high, border)
        axis = dataclasses.replace(axis, windows=_count_windows(axis, ceil_mode))
        if axis.windows == 0:
            reason = f"with {dilation=} and {padding=} fits no window on axis {position}"
            check.refuse("window_shape", window_shape, reason)
        if axis.is_static and _has_empty_window(axis, count_include_pad):
            reason = (
                f"with {window_shape=}, {dilation=}, {ceil_mode=} and {count_include_pad=} "
                f"leaves a window on axis {position} with no cell to count"
            )
            check.refuse("padding", padding, reason)
        pooled.append(axis)
    divisor = check.divisor(divisor_override)
    return _in_array_order(positions, pooled, count_include_pad=count_include_pad, divisor=divisor)


def _keeping_constants(axes: list[Axis]) -> list[Axis]:
    """Has whole ratios go by area too, unless their plain means of 8-bit numbers are exact."""
    whole = [a for a in axes if isinstance(a, FixedAxis) and a.is_static and a.window > 1]
    taps = math.prod(axis.window for axis in whole)
    if taps.bit_count() == 1 and taps <= _MOST_EXACT_TAPS:
        return axes
    return [AdaptiveAxis(a.size, a.windows, by_area=True) if a in whole else a for a in axes]


def adaptive_pooling(
    check: Arguments, output_shape: OptionalInts, axes: Ints | None, *, by_area: bool = False
) -> Pooling:
    positions = check.positions(axes, "output_shape", output_shape)
    entries = check.per_axis("output_shape", output_shape, len(positions))
    pooled: list[Axis] = []
    for position, entry in zip(positions, entries, strict=True):
        size = check.shape[position]
        windows = size if entry is None else check.size("output_shape", output_shape, entry, 1)
        if windows == size:
            pooled.append(FixedAxis.tiled(size, 1))
            continue
        if not at_most(1, windows):
            check.refuse("output_shape", output_shape, "is symbolic, and may be 0")
        if is_static(size, windows) and size * windows >= LIMIT**2:
            check.refuse("output_shape", output_shape, "times the input size reaches 2**62")
        window, rest = divmod(size, windows)
        if rest != 0 or _reaches_limit(window):
            overlaps_vary = rest != 0 and not (at_most(1, size) and windows % size == 0)
            pooled.append(AdaptiveAxis(size, windows, by_area and overlaps_vary))
        else:
            pooled.append(FixedAxis.tiled(windows, window))
    return _in_array_order(positions, _keeping_constants(pooled) if by_area else pooled)
