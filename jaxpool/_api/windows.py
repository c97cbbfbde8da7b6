"""Turns the arguments that place the windows into a `Pooling`, or refuses them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from jaxpool._api import tapers
from jaxpool._api.arguments import (
    LIMIT,
    Call,
    Ints,
    OptionalInts,
    Padding,
    PadModes,
    WindowShape,
    entries_of,
    is_sequence,
)
from jaxpool._api.memo import memoized
from jaxpool._api.window import Window
from jaxpool._core.dtypes import MOST_EXACT_BYTES, sum_dtype
from jaxpool._core.geometry import (
    AdaptiveAxis,
    Axis,
    FixedAxis,
    PadMode,
    Pooling,
    Size,
    Taps,
    at_most,
    ceil_div,
    is_static,
    joint_taps,
    max_size,
    min_size,
)

_PADDING_NAMES = ("VALID", "SAME", "SAME_LOWER", "CAUSAL")
# Maps the names of padding modes, ours and other libraries', to `pad_mode`. It supplies the hint in
# the error for passing such a name as `padding`.
_BORDER_NAMES = {mode: mode for mode in get_args(PadMode)} | {
    "circular": "wrap",
    "periodic": "wrap",
    "replicate": "edge",
    "nearest": "edge",
    "mirror": "reflect",
    "zeros": "constant",
}


def _positions(call: Call, axes: Any, name: str, sizes: Any) -> list[int]:
    """The indices of the pooled axes, in the caller's order.

    `sizes` is the window or output shape, and `name` is what errors call that argument. Without
    `axes`, the `len(sizes)` axes before the last are pooled.
    """
    rank = len(call.shape)
    if axes is not None:
        entries = entries_of(axes) if is_sequence(axes) else [axes]
        signed = [call.integer("axes", axes, axis) for axis in entries]
        if not all(-rank <= axis < rank for axis in signed):
            call.refuse("axes", axes, "names an axis that does not exist")
        positions = [axis % rank for axis in signed]
        if len(set(positions)) < len(positions):
            call.refuse("axes", axes, "repeats an axis")
    elif not is_sequence(sizes):
        if not isinstance(sizes, Window):
            call.size(name, sizes, sizes)
        reason = "leaves the number of pooled axes ambiguous: pass one entry per axis, or axes"
        call.refuse(name, sizes, reason)
    elif len(sizes) >= rank:
        reason = f"needs {len(sizes)} pooled axes before a channel axis; else pass axes"
        call.refuse(name, sizes, reason)
    else:
        positions = list(range(rank - 1 - len(sizes), rank - 1))
    for position in positions:
        if call.shape[position] == 0:
            call.refuse(name, sizes, f"pools axis {position}, which has size 0")
    return positions


def _pads(call: Call, padding: Any, axes: Sequence[FixedAxis]) -> list[tuple[Size, Size]]:
    """The (low, high) padding of each of `axes`."""
    if isinstance(padding, str):
        if mode := _BORDER_NAMES.get(padding.lower()):
            reason = f"names a border, not its width: pass padding='SAME', pad_mode={mode!r}"
            call.refuse("padding", padding, reason)
        if padding.upper() not in _PADDING_NAMES:
            call.choice("padding", padding, _PADDING_NAMES)
        return [_named_padding(padding.upper(), axis) for axis in axes]
    pads = []
    for entry in call.per_axis("padding", padding, len(axes)):
        pair = entries_of(entry) if is_sequence(entry) else (entry, entry)
        if len(pair) != 2:
            call.refuse("padding", padding, "needs an integer or a (low, high) pair per axis")
        low, high = (call.size("padding", padding, side) for side in pair)
        if _reaches_limit(low, high):
            call.refuse("padding", padding, "must stay below 2**31")
        pads.append((low, high))
    return pads


def _reaches_limit(*sizes: Size) -> bool:
    return any(isinstance(size, int) and abs(size) >= LIMIT for size in sizes)


# Symbolic sizes compare equal only if they are written alike, so this function and `_count_windows`
# follow the formulas of `jax.lax`.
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


def _has_empty_window(axis: FixedAxis, count_include_pad: bool) -> bool:
    # The first and the last window are always checked. If both count a tap, a window between them
    # can be empty only if its dilation steps over the whole counted range. That depends on its
    # start modulo the dilation, and at most `span` residues land in the range, so the first span +
    # 1 windows include an empty one if there is any.
    begin, end = axis.counted_range(count_include_pad)
    span = max(end - begin, 0)
    suspects = np.arange(min(span + 1, axis.windows) if axis.dilation > span else 1)
    starts = axis.start_of(np.append(suspects, axis.windows - 1))
    first = np.maximum(starts, begin + (starts - begin) % axis.dilation)
    return bool((first >= np.minimum(starts + axis.extent, end)).any())


def _in_array_order(positions: Sequence[int], axes: Sequence[Axis], **rule: Any) -> Pooling:
    by_position = dict(zip(positions, axes, strict=True))
    ordered = tuple(sorted(positions))
    return Pooling(ordered, tuple(by_position[p] for p in ordered), **rule)


def _least_normal(call: Call) -> float:
    return float(np.finfo(sum_dtype(call.dtype)).smallest_normal)


def _sizes_and_taps(
    call: Call, window_shape: WindowShape, rank: int, *, keeps_tiny_taps: bool
) -> tuple[list[tuple[Size, Taps | None]], float]:
    """Each axis's window size and scaled taps, and the product of their scales."""
    windows: list[tuple[Size, Taps | None]] = []
    scale = 1.0
    for entry in call.per_axis("window_shape", window_shape, rank):
        if isinstance(entry, Window):
            taps, own_scale = tapers.scaled(entry, 0 if keeps_tiny_taps else _least_normal(call))
            windows.append((len(entry), taps))
            scale *= own_scale
        elif is_sequence(entry):
            reason = "has a list where a size belongs: for taps, pass jaxpool.Window(taps)"
            call.refuse("window_shape", window_shape, reason, TypeError)
        else:
            windows.append((call.size("window_shape", window_shape, entry, 1), None))
    return windows, scale


def _least_safe_tap(call: Call) -> float:
    """A tap this far below the largest, which is about 1, is near the end of the sums' range."""
    return _least_normal(call) * 2**24


def _check_lone_taps(call: Call, window_shape: WindowShape, pooling: Pooling) -> None:
    """With weights or a mask, any one tap may be all that a window is left with."""
    if pooling.least_tap() < (room := _least_safe_tap(call)):
        reason = (
            f"has taps whose product is under {room:.0e} of the largest, which is too small for "
            "weights or a mask. Shorten the window, set those taps to 0, or pool in float64"
        )
        call.refuse("window_shape", window_shape, reason)


def _check_tap_sums(call: Call, window_shape: WindowShape, pooling: Pooling) -> None:
    room = _least_safe_tap(call)
    for position, axis in pooling.tapered_axes().items():
        least = tapers.least_divisor(axis, pooling.count_include_pad)
        if least < room:
            how = "sum to 0" if least == 0 else f"are too small beside the largest, at {least:.1g}"
            reason = (
                f"has a window on axis {position} whose counted taps {how}. For a sum that is not "
                "divided, pass divisor_override=1"
            )
            call.refuse("window_shape", window_shape, reason)
        room /= min(least, 1)


@memoized
def fixed_pooling(
    call: Call,
    window_shape: WindowShape,
    strides: Ints | None,
    padding: Padding,
    *,
    axes: Ints | None,
    dilation: Ints,
    ceil_mode: bool,
    count_include_pad: bool = True,
    divisor_override: float | None = None,
    pad_mode: PadModes = "constant",
    only_sums: bool = False,
) -> Pooling:
    """If `only_sums`, this is a sum pool whose taps may have any common scale."""
    positions = _positions(call, axes, "window_shape", window_shape)
    rank = len(positions)
    ceil_mode = call.flag("ceil_mode", ceil_mode)
    count_include_pad = call.flag("count_include_pad", count_include_pad)
    modes = call.per_axis("pad_mode", pad_mode, rank)
    for mode in modes if is_sequence(pad_mode) else [pad_mode]:
        call.choice("pad_mode", mode, get_args(PadMode))
    if modes and "constant" not in modes and not count_include_pad:
        reason = f"conflicts with {pad_mode=}, which pads with data"
        call.refuse("count_include_pad", False, reason)
    if strides is None or (is_sequence(strides) and len(strides) == 0):  # type: ignore[arg-type]
        strides = 1
    windows, scale = _sizes_and_taps(call, window_shape, rank, keeps_tiny_taps=only_sums)
    unpadded = [
        FixedAxis(call.shape[position], 0, window, stride, step, taps=taps)
        for position, (window, taps), stride, step in zip(
            positions,
            windows,
            call.sizes("strides", strides, rank),
            call.integers("dilation", dilation, rank),
            strict=True,
        )
    ]
    if not all(at_most(1, axis.stride) for axis in unpadded):
        call.refuse("strides", strides, "is symbolic, and may be 0")
    if _reaches_limit(*(axis.stride for axis in unpadded)):
        call.refuse("strides", strides, "must stay below 2**31")
    if _reaches_limit(*(axis.extent for axis in unpadded)):
        call.refuse("window_shape", window_shape, f"with {dilation=} spans 2**31 cells or more")

    pooled = []
    pads = _pads(call, padding, unpadded)
    for position, axis, (low, high), mode in zip(positions, unpadded, pads, modes, strict=True):
        step = 1 if axis.window == 1 else axis.dilation
        border: Any = "constant" if at_most(low, 0) and at_most(high, 0) else mode
        axis = FixedAxis(axis.size, 0, axis.window, axis.stride, step, low, high, border, axis.taps)
        axis = dataclasses.replace(axis, windows=_count_windows(axis, ceil_mode))
        if axis.windows == 0:
            reason = f"with {dilation=} and {padding=} fits no window on axis {position}"
            call.refuse("window_shape", window_shape, reason)
        if axis.is_static and _has_empty_window(axis, count_include_pad):
            reason = (
                f"with {window_shape=}, {dilation=}, {ceil_mode=} and {count_include_pad=} "
                f"leaves a window on axis {position} with no cell to count"
            )
            call.refuse("padding", padding, reason)
        pooled.append(axis)
    divisor = 1.0 if only_sums else call.divisor(divisor_override, scale)
    pooling = _in_array_order(
        positions, pooled, count_include_pad=count_include_pad, divisor=divisor
    )
    if only_sums:
        _check_lone_taps(call, window_shape, pooling)
    elif divisor is None and any(taps for _, taps in windows):
        _check_tap_sums(call, window_shape, pooling)
    return pooling


def _keeping_constants(axes: list[Axis]) -> list[Axis]:
    """Makes sure that area resizing keeps a constant 8-bit image exactly constant.

    Axes that shrink by a whole ratio arrive here as plain fixed windows. Their means are exact on
    every platform if the tap count is a power of two and float32 holds the sum. Otherwise those
    axes are pooled by area too.
    """
    whole = [a for a in axes if isinstance(a, FixedAxis) and a.is_static and a.window > 1]
    taps = joint_taps(whole)
    if taps.bit_count() == 1 and taps <= MOST_EXACT_BYTES:
        return axes
    return [AdaptiveAxis(a.size, a.windows, by_area=True) if a in whole else a for a in axes]


@memoized
def adaptive_pooling(
    call: Call, output_shape: OptionalInts, axes: Ints | None, *, by_area: bool = False
) -> Pooling:
    positions = _positions(call, axes, "output_shape", output_shape)
    entries = call.per_axis("output_shape", output_shape, len(positions))
    pooled: list[Axis] = []
    for position, entry in zip(positions, entries, strict=True):
        size = call.shape[position]
        windows = size if entry is None else call.size("output_shape", output_shape, entry, 1)
        if windows == size:
            pooled.append(FixedAxis.tiled(size, 1))
            continue
        if not at_most(1, windows):
            call.refuse("output_shape", output_shape, "is symbolic, and may be 0")
        if is_static(size, windows) and size * windows >= LIMIT**2:
            call.refuse("output_shape", output_shape, "times the input size reaches 2**62")
        window, rest = divmod(size, windows)
        if rest != 0 or _reaches_limit(window):
            overlaps_vary = rest != 0 and not (at_most(1, size) and windows % size == 0)
            pooled.append(AdaptiveAxis(size, windows, by_area and overlaps_vary))
        else:
            pooled.append(FixedAxis.tiled(windows, window))
    return _in_array_order(positions, _keeping_constants(pooled) if by_area else pooled)
