"""Where the windows of a pooling lie. ffi/geometry.h is the C++ counterpart of this file.

These terms are used throughout the package:

- A cell is an element of the input along a pooled axis, and a window gives one of the output.
- A tap is one place that a window reads, which is either a cell or padding.
- A window is a box if all its taps weigh the same, and otherwise it is tapered.
- A border is padding that repeats cells, as every `PadMode` but "constant" does.
- Forward is the pooling, from cells to windows. Backward is its transpose, used for gradients.
- `position` usually means the index of a pooled axis among the axes of the array.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import jax
import numpy as np

from jaxpool._core.dtypes import result_dtype

Size = Any  # an int, or one of jax.export's symbolic sizes, which cannot always be compared
Taps = tuple[float, ...]
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
# Users pass "ffi", "xla" or None, which lets the lowering choose. The other strings are internal
# forms of "xla": a single reduce_window, a sum with one slice for each tap, or going backward a
# broadcast of a stored cotangent.
Implementation = Literal["ffi", "xla", "reduce_window", "slices", "broadcast"] | None


def is_static(*sizes: Size) -> bool:
    return {*map(type, sizes)} <= {int} or not any(map(jax.export.is_symbolic_dim, sizes))


# JAX's max_dim and min_dim take microseconds even on plain integers, and an eager pooling would pay
# that many times.
def max_size(a: Size, b: Size) -> Size:
    return max(a, b) if type(a) is type(b) is int else jax.core.max_dim(a, b)


def min_size(a: Size, b: Size) -> Size:
    return min(a, b) if type(a) is type(b) is int else jax.core.min_dim(a, b)


def at_most(a: Size, b: Size) -> bool:
    """Whether a <= b, whatever values the symbols take."""
    return bool(max_size(a, b) == b)


def ceil_div(a: Size, b: Size) -> Size:
    return -(-a // b)


def mirrored(position: Any, edge: Any, mode: PadMode) -> Any:
    """The cell that "reflect" or "symmetric" padding repeats at `position`.

    `edge` is the index of the axis's first cell, and `position` lies before it.
    """
    return 2 * edge - position - int(mode == "symmetric")


@dataclasses.dataclass(frozen=True)
class FixedAxis:
    """An axis whose window i has taps at i * stride - pad_low + j * dilation, for j < window."""

    size: Size
    windows: Size
    window: Size
    stride: Size = 1
    dilation: int = 1
    pad_low: Size = 0
    pad_high: Size = 0
    pad_mode: PadMode = "constant"
    taps: Taps | None = None  # the weight of each tap, or None for a box

    @classmethod
    def tiled(cls, windows: Size, window: Size) -> Self:
        """An axis that `windows` adjacent windows of `window` cells cover exactly."""
        return cls(windows * window, windows, window, stride=window)

    @property
    def extent(self) -> Size:
        return (self.window - 1) * self.dilation + 1

    @property
    def span(self) -> Size:
        """The length from the first window's first tap through the last window's last tap."""
        return (self.windows - 1) * self.stride + self.extent

    @property
    def data_end(self) -> Size:
        """The end of the cells that may be read. A negative `pad_high` crops the rest."""
        return self.size + min_size(self.pad_high, 0)

    @property
    def is_static(self) -> bool:
        return is_static(self.size, self.window, self.stride, self.pad_low, self.pad_high)

    @property
    def is_global(self) -> bool:
        """Whether there is one window, which is a box that holds each cell once."""
        return (
            (self.windows, self.dilation, self.pad_mode, self.taps) == (1, 1, "constant", None)
            and at_most(0, self.pad_low)
            and at_most(0, self.pad_high)
            and at_most(self.size + self.pad_low, self.window)
        )

    def start_of(self, i: Any) -> Any:
        """Where the first tap of each of the windows `i` lies, counted from the first cell."""
        return i * self.stride - self.pad_low

    def counted_range(self, count_include_pad: bool) -> tuple[Size, Size]:
        """The range [begin, end) in which a tap counts toward the divisor.

        A border always counts, because it holds data.
        """
        if count_include_pad or self.pad_mode != "constant":
            return -self.pad_low, self.size + self.pad_high
        return 0, self.data_end

    def overhangs(self, count_include_pad: bool) -> tuple[Size, Size]:
        """How far the first and the last window stick out of the counted range."""
        begin, end = self.counted_range(count_include_pad)
        low, high = begin + self.pad_low, self.span - self.pad_low - end
        return max_size(low, 0), max_size(high, 0)

    def counted_taps(self, i: Any, count_include_pad: bool) -> tuple[Any, Any]:
        """The range [first, end) of the taps that count, for each of the windows `i`."""

        def outside(steps: Any, overhang: Size) -> Any:
            # `steps` is the distance, in strides, from the window that sticks out by `overhang`.
            steps = steps.clip(max=ceil_div(overhang, self.stride))  # or the product could overflow
            return ceil_div((overhang - steps * self.stride).clip(min=0), self.dilation)

        low, high = self.overhangs(count_include_pad)
        return outside(i, low), self.window - outside(self.windows - 1 - i, high)

    def without_padding(self) -> Self:
        """The same windows, over an array that holds just the positions that they span."""
        # A symbolic number of windows may be 0, which must not make the size negative.
        size = self.windows * self.stride + max_size(self.extent - self.stride, 0)
        size = self.span if self.is_static else size
        return dataclasses.replace(self, size=size, pad_low=0, pad_high=0, pad_mode="constant")


@dataclasses.dataclass(frozen=True)
class AdaptiveAxis:
    """An axis whose window i covers [floor(i * size / windows), ceil((i + 1) * size / windows)).

    If `by_area`, each cell is weighted by its overlap with the unrounded interval. Overlaps are
    whole numbers, in units that make a window `lengths[0]` long and a cell `lengths[1]` long.
    """

    size: Size
    windows: Size
    by_area: bool = False

    @property
    def lengths(self) -> tuple[Size, Size]:
        common = math.gcd(self.size, self.windows) if self.is_static else 1
        return self.size // common, self.windows // common

    @property
    def is_static(self) -> bool:
        return is_static(self.size, self.windows)

    @property
    def is_global(self) -> bool:
        return bool(self.windows == 1)


Axis = FixedAxis | AdaptiveAxis


def joint_taps(axes: Iterable[FixedAxis]) -> Size:
    """The number of taps in a window that spans all of `axes`."""
    return math.prod(axis.window for axis in axes)


def growth(axis: Axis) -> float:
    """The number of windows for each cell. A symbolic axis counts as keeping its size."""
    return axis.windows / axis.size if axis.is_static else 1


def shrinking_first[A: Axis](items: Iterable[tuple[int, A]]) -> list[tuple[int, A]]:
    """Orders (position, axis) pairs so that no array between passes is larger than both ends."""
    return sorted(items, key=lambda item: growth(item[1]))


@dataclasses.dataclass(frozen=True)
class Rounding:
    """How the means of 8-bit cells are rounded back to the input's dtype."""

    zero_point: int
    ties_away: bool


@dataclasses.dataclass(frozen=True)
class Pooling:
    """A linear map from cells to windows, and the static parameter of the pooling primitives.

    It holds no sizes of unpooled axes, so it stays valid when those are batched or sharded.
    """

    positions: tuple[int, ...]  # the indices of the pooled axes in the array, ascending
    axes: tuple[Axis, ...]
    count_include_pad: bool = True
    divisor: float | None = None
    rounding: Rounding | None = None  # makes the map nonlinear, so it has no gradient

    @property
    def is_global(self) -> bool:
        return all(axis.is_global for axis in self.axes)

    def items(self) -> list[tuple[int, Axis]]:
        return list(zip(self.positions, self.axes, strict=True))

    def fixed_axes(self) -> dict[int, FixedAxis]:
        return {p: axis for p, axis in self.items() if isinstance(axis, FixedAxis)}

    def bordered_axes(self) -> dict[int, FixedAxis]:
        """The axes whose padding repeats cells, by position."""
        return {p: axis for p, axis in self.fixed_axes().items() if axis.pad_mode != "constant"}

    def tapered_axes(self) -> dict[int, FixedAxis]:
        return {p: axis for p, axis in self.fixed_axes().items() if axis.taps}

    def windows_per_cell(self) -> float:
        """About how many windows hold each cell that is read. The fixed axes must be static."""
        axes = self.fixed_axes().values()
        return joint_taps(axes) / math.prod(min(axis.stride, axis.window) for axis in axes)

    def least_tap(self) -> float:
        """The smallest magnitude that any tap of a whole window has, unless it is 0."""
        by_axis = (axis.taps or () for axis in self.tapered_axes().values())
        return math.prod(min((abs(tap) for tap in taps if tap), default=1) for taps in by_axis)

    def area_axes(self) -> dict[int, AdaptiveAxis]:
        return {p: a for p, a in self.items() if isinstance(a, AdaptiveAxis) and a.by_area}

    def result_shape(self, shape: Sequence[Size], *, backward: bool) -> tuple[Size, ...]:
        result = list(shape)
        for position, axis in self.items():
            result[position] = axis.size if backward else axis.windows
        return tuple(result)

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype if self.rounding else result_dtype(dtype)

    def with_axis(self, position: int, axis: Axis) -> Self:
        axes = tuple(axis if p == position else old for p, old in self.items())
        return dataclasses.replace(self, axes=axes)

    def with_batch_axis(self, batch: int) -> Self:
        """The same pooling of an array that has one more axis, at position `batch`."""
        return dataclasses.replace(self, positions=tuple(p + (p >= batch) for p in self.positions))

    def undivided(self) -> Self:
        """The sum pool over the same windows."""
        return dataclasses.replace(self, divisor=1.0, rounding=None)

    def counting(self) -> Self:
        """The sum pool over the same windows in which each tap weighs 1, unless it is 0."""
        counting = self.undivided()
        for position, axis in self.tapered_axes().items():
            taps = tuple(float(tap != 0) for tap in axis.taps or ())
            box_or_gaps = dataclasses.replace(axis, taps=None if all(taps) else taps)
            counting = counting.with_axis(position, box_or_gaps)
        return counting
