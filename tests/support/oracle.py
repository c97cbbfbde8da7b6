"""Pooling straight from its definition, in float64. It shares no code with jaxpool.

Each axis becomes a sparse matrix with an entry for every tap. Sparse products skip the other
cells, so NaNs spread exactly as they should.
"""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import scipy.sparse


class Refused(Exception):
    """The definition gives these arguments no value."""


def border_cells(positions, n, mode):
    """The cell that each position in the padding repeats."""
    if mode == "edge":
        return positions.clip(0, n - 1)
    if mode == "wrap":
        return positions % n
    period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
    phase = positions % period
    return np.where(phase < n, phase, period - phase - (mode == "symmetric"))


def fixed_axis(n, k, s, d, low, high, ceil_mode, count_include_pad, pad_mode="constant"):
    """The axis's matrix of taps and its divisors. `k` is a size, or else lists the taps."""
    weights = np.ones(k) if np.ndim(k) == 0 else np.array([*k])
    k = len(weights)
    room = n + low + high - ((k - 1) * d + 1)
    m = room // s + 1
    if ceil_mode and room % s and m * s - low < n:
        m += 1
    if m < 1:
        raise Refused
    taps = np.arange(m)[:, None] * s - low + np.arange(k) * d
    padded = taps < n + high
    data = padded & (taps >= 0) & (taps < n)
    counted = padded if count_include_pad or pad_mode != "constant" else data
    if not counted.any(1).all():
        raise Refused
    counts = counted.sum(1) if (weights == 1).all() else counted @ weights
    if pad_mode != "constant":
        taps, data = border_cells(taps, n, pad_mode), padded
    rows, columns = np.nonzero(data & (weights != 0))
    # Entries for one cell stay apart, so that taps which cancel there still spread a NaN.
    starts = np.searchsorted(rows, np.arange(m + 1))
    return scipy.sparse.csr_array((weights[columns], taps[rows, columns], starts), (m, n)), counts


def adaptive_axis(n, m, by_area=False):
    windows = [np.arange(i * n // m, -(-(i + 1) * n // m)) for i in range(m)]
    counts = np.array([len(window) for window in windows])
    entries = np.repeat(np.arange(m), counts), np.concatenate(windows)
    i, j = entries
    overlaps = np.minimum((i + 1) * n, (j + 1) * m) - np.maximum(i * n, j * m)
    taps = scipy.sparse.csr_array((overlaps * 1.0 if by_area else np.ones(len(i)), entries), (m, n))
    return taps, taps.sum(1)


@dataclasses.dataclass
class Oracle:
    matrices: dict
    scale: float = 1.0

    def forward(self, x):
        return self._apply(x, self.matrices)

    def backward(self, g):
        return self._apply(g, {axis: matrix.T for axis, matrix in self.matrices.items()})

    def magnitudes(self):
        """The oracle with each tap's magnitude, which bounds the rounding error of signed taps."""
        matrices = {
            axis: scipy.sparse.csr_array((abs(m.data), m.indices, m.indptr), m.shape)
            for axis, m in self.matrices.items()
        }
        return Oracle(matrices, self.scale)

    def _apply(self, x, matrices):
        x = np.asarray(x, np.float64)
        for axis, matrix in matrices.items():
            moved = np.moveaxis(x, axis, 0)
            product = matrix @ moved.reshape(len(moved), math.prod(moved.shape[1:]))
            x = np.moveaxis(product.reshape(matrix.shape[0], *moved.shape[1:]), 0, axis)
        return x * self.scale


def _averaging(taps, counts):
    if not counts.all():
        raise Refused
    shares = taps.data / np.repeat(counts, np.diff(taps.indptr))
    return scipy.sparse.csr_array((shares, taps.indices, taps.indptr), taps.shape)


def make_oracle(
    shape,
    axes,
    window_shape=None,
    strides=None,
    padding=None,
    dilation=None,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
    pad_mode="constant",
    output_shape=None,
    by_area=False,
):
    """The oracle for `avg_pool` or `adaptive_avg_pool`, given one entry per axis in each list."""
    matrices = {}
    for i, axis in enumerate(axes):
        if output_shape is not None:
            taps, counts = adaptive_axis(shape[axis], output_shape[i], by_area)
        else:
            taps, counts = fixed_axis(
                shape[axis],
                window_shape[i],
                strides[i] if strides else 1,
                dilation[i] if dilation else 1,
                *(padding[i] if padding else (0, 0)),
                ceil_mode,
                count_include_pad,
                pad_mode if isinstance(pad_mode, str) else pad_mode[i],
            )
        matrices[axis] = taps if divisor_override else _averaging(taps, counts)
    return Oracle(matrices, 1 / (divisor_override or 1))


def quantized(q, zero_point, ties, **arguments):
    """`quantized_avg_pool`, in whole numbers."""
    taps = make_oracle(q.shape, **arguments | {"divisor_override": 1})
    sums = np.rint(taps.forward(q.astype(np.int64) - zero_point)).astype(np.int64)
    divisors = 1
    for i, axis in enumerate(arguments["axes"]):
        per_axis = (arguments[name][i] for name in ("window_shape", "strides", "dilation"))
        rule = arguments.get("ceil_mode", False), arguments.get("count_include_pad", True)
        counts = fixed_axis(q.shape[axis], *per_axis, *arguments["padding"][i], *rule)[1]
        divisors = divisors * np.moveaxis(counts.reshape(-1, *[1] * (q.ndim - 1)), 0, axis)
    floor, rest = np.divmod(sums, divisors)
    tie_goes_up = floor >= 0 if ties == "away" else floor % 2 == 1
    goes_up = (2 * rest > divisors) | ((2 * rest == divisors) & tie_goes_up)
    return (floor + goes_up + zero_point).astype(q.dtype)


def assert_pooled(actual, apply, x, magnitudes=None):
    """Holds `actual` to the promised error: a share of the mean magnitude, plus one rounding."""
    x = np.asarray(x, np.float64)
    expected = apply(x)
    assert actual.shape == expected.shape
    info = jnp.finfo(actual.dtype)
    actual = np.asarray(actual, np.float64)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])

    magnitude = np.abs((magnitudes or apply)(np.abs(x)))[finite]
    actual, expected = actual[finite], expected[finite]
    bound = magnitude * (1e-13 if info.bits == 64 else 1e-5)
    if info.bits < 32:
        bound += np.maximum(np.abs(expected), float(info.tiny)) * float(info.eps) / 2
    wrong = ~(np.abs(actual - expected) <= bound)
    assert not wrong.any(), (
        f"{wrong.sum()} wrong, such as {actual[wrong][0]} != {expected[wrong][0]}"
    )
