"""Where the windows of a pooling lie. The native twin of this file is ffi/geometry.h."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import jax
import numpy as np

from jaxpool._core.dtypes import result_dtype

Size = Any  # an int, or one of jax.export's symbolic sizes, which cannot always be compared
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
# Only the lowering asks for the last two. They are "xla" with one operation, or one for each tap.
Implementation = Literal["ffi", "xla", "reduce_window", "slices"] | None


def is_static(*sizes: Size) -> bool:
    return {*map(type, sizes)} <= {int} or not any(map(jax.export.is_symbolic_dim, sizes))


# JAX's own take microseconds on plain integers, which eager calls would pay many times.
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
    """The cell that a position before the cell `edge` repeats, in "reflect" or "symmetric"."""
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

    @classmethod
    def tiled(cls, windows: Size, window: Size) -> Self:
        return cls(windows * window, windows, window, stride=window)

    @property
    def extent(self) -> Size:
        return (self.window - 1) * self.dilation + 1

    @property
    def span(self) -> Size:
        """The positions from the first window's first tap to the last window's last."""
        return (self.windows - 1) * self.stride + self.extent

    @property
    def data_end(self) -> Size:
        """Cells from here on are cropped."""
        return self.size + min_size(self.pad_high, 0)

    @property
    def is_static(self) -> bool:
        return is_static(self.size, self.window, self.stride, self.pad_low, self.pad_high)

    @property
    def is_global(self) -> bool:
        """Whether there is one window, which holds each cell once."""
        return (
            (self.windows, self.dilation, self.pad_mode) == (1, 1, "constant")
            and at_most(0, self.pad_low)
            and at_most(0, self.pad_high)
            and at_most(self.size + self.pad_low, self.window)
        )

    def counted_range(self, count_include_pad: bool) -> tuple[Size, Size]:
        """The positions whose taps count toward the divisor. Padding that holds data does."""
        if count_include_pad or self.pad_mode != "constant":
            return -self.pad_low, self.size + self.pad_high
        return 0, self.data_end

    def overhangs(self, count_include_pad: bool) -> tuple[Size, Size]:
        """How far the first and the last window stick out of the counted range."""
        begin, end = self.counted_range(count_include_pad)
        low, high = begin + self.pad_low, self.span - self.pad_low - end
        return max_size(low, 0), max_size(high, 0)

    def without_padding(self) -> Self:
        """The same windows, over an array that holds just the positions that they span."""
        # A symbolic number of windows may be 0, which must not make the size negative.
        size = self.windows * self.stride + max_size(self.extent - self.stride, 0)
        size = self.span if self.is_static else size
        return type(self)(size, self.windows, self.window, self.stride, self.dilation)


@dataclasses.dataclass(frozen=True)
class AdaptiveAxis:
    """An axis whose window i covers [floor(i * size / windows), ceil((i + 1) * size / windows)).

    If `by_area`, a cell's weight is its overlap with the interval before that is rounded. Overlaps
    are whole numbers, in units that make a window `lengths[0]` long and a cell `lengths[1]`.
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


@dataclasses.dataclass(frozen=True)
class Rounding:
    """How the means of 8-bit cells return to their dtype."""

    zero_point: int
    ties_away: bool


@dataclasses.dataclass(frozen=True)
class Pooling:
    """A linear map from cells to windows: the static parameter of both primitives.

    It holds nothing about unpooled axes, so it survives batching and sharding.
    """

    positions: tuple[int, ...]  # of the pooled axes in the array, ascending
    axes: tuple[Axis, ...]
    count_include_pad: bool = True
    divisor: float | None = None
    rounding: Rounding | None = None  # then the map is no longer linear, but has no gradient either

    @property
    def is_global(self) -> bool:
        return all(axis.is_global for axis in self.axes)

    def items(self) -> list[tuple[int, Axis]]:
        return list(zip(self.positions, self.axes, strict=True))

    def fixed_axes(self) -> dict[int, FixedAxis]:
        return {p: axis for p, axis in self.items() if isinstance(axis, FixedAxis)}

    def bordered_axes(self) -> dict[int, FixedAxis]:
        """Those whose padding repeats cells."""
        return {p: axis for p, axis in self.fixed_axes().items() if axis.pad_mode != "constant"}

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
        return dataclasses.replace(self, divisor=1.0, rounding=None)
