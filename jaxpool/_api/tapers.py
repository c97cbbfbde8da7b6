"""Brings a `Window`'s taps into the form that the primitives take, and checks their divisors."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from jaxpool._api.window import Window
from jaxpool._core import tap_sums
from jaxpool._core.geometry import FixedAxis, Taps, is_static


class Scaled(NamedTuple):
    taps: Taps | None  # None for a box
    scale: float  # the window's own taps are these, times this


def scaled(window: Window, least: float) -> Scaled:
    """The largest tap becomes about 1, so that sums stay in range whatever scale the taps had.

    The scale is a power of two, which changes no bit of a mean. Equal taps become a box. Scaled
    taps below `least` become 0, so that every implementation leaves the same ones out.
    """
    taps = np.array(window.taps)
    if taps[0] and (taps == taps[0]).all():
        return Scaled(None, window[0])
    exponent = math.frexp(abs(taps).max())[1] - 1
    exponent += int(abs(taps).max() > 2.0**exponent and exponent < 1023)
    taps = np.ldexp(taps, -exponent)
    return Scaled(tuple(np.where(abs(taps) < least, 0, taps).tolist()), 2.0**exponent)


@functools.lru_cache(1024)  # for eager calls whose arguments memo.py cannot keep
def least_divisor(axis: FixedAxis, count_include_pad: bool) -> float:
    """The smallest magnitude among the axis's factors of the divisor.

    Taps that cancel to within rounding, as (0.1, 0.2, -0.3) do, sum to 0. If the size is symbolic,
    this covers the windows that every long axis has.
    """
    taps = axis.taps or ()
    first, end = np.array([0]), np.array([axis.window])
    if not axis.is_static and is_static(axis.stride, axis.pad_low, axis.pad_high):
        high = (
            axis.pad_high if axis.stride == 1 else 0
        )  # or else the last window depends on the size
        size = 2 * (axis.extent + axis.stride) + abs(axis.pad_low) + abs(high)
        windows = (size + axis.pad_low + high - axis.extent) // axis.stride + 1
        axis = dataclasses.replace(axis, size=size, windows=windows, pad_high=high)
    if axis.is_static:
        # Only the windows that stick out of the counted range differ from the first whole one.
        reach = min(max(axis.overhangs(count_include_pad)) // axis.stride + 2, axis.windows)
        ends = np.append(np.arange(reach), axis.windows - 1 - np.arange(reach))
        first, end = axis.counted_taps(ends, count_include_pad)
    sums, sizes = (
        tap_sums.between(each, first, end, np.dtype(float))
        for each in (taps, tuple(map(abs, taps)))
    )
    return float(np.where(abs(sums) > sizes * 2**-44, abs(sums), 0).min())
