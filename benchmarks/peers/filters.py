"""The other ways to filter with the same taps along each pooled axis, between zeros."""

import functools
import math
from collections.abc import Callable

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.ndimage import correlate1d

from benchmarks.harness.timing import Contender
from benchmarks.harness.workloads import Row
from benchmarks.peers.jax_peers import Pool


def _slices(row: Row, taps: np.ndarray, barriers: bool, x: jax.Array) -> jax.Array:
    for axis, m, s, p in zip(row.axes, row.pooled_size, row.strides, row.pads, strict=True):
        if barriers and axis != row.axes[0]:
            x = lax.optimization_barrier(x)
        x = jnp.pad(x, [(p, p) if a == axis else (0, 0) for a in range(x.ndim)])
        reach = (m - 1) * s + 1
        terms = [lax.slice_in_dim(x, j, j + reach, s, axis) * float(t) for j, t in enumerate(taps)]
        x = functools.reduce(lax.add, terms)
    return x


def _banded_matrices(row: Row, taps: np.ndarray, x: jax.Array) -> jax.Array:
    for axis, n, m, s, p in zip(
        row.axes, row.size, row.pooled_size, row.strides, row.pads, strict=True
    ):
        j = np.arange(n) + p - s * np.arange(m)[:, None]
        matrix = np.where((j >= 0) & (j < len(taps)), taps.take(j, mode="clip"), 0)
        names = "abcde"[: x.ndim]
        formula = f"{names},z{names[axis]}->{names.replace(names[axis], 'z')}"
        x = jnp.einsum(formula, x, matrix.astype(x.dtype), precision="highest")
    return x


def _depthwise(row: Row, taps: np.ndarray, x: jax.Array) -> jax.Array:
    rank = len(row.size)
    spatial = "XYZ"[:rank]
    layout = f"N{spatial}C" if row.channels_last else f"NC{spatial}"
    for i in range(rank):
        shape = [len(taps) if a == i else 1 for a in range(rank)]
        kernel = jnp.broadcast_to(taps.astype(x.dtype).reshape(shape), (row.channels, 1, *shape))
        x = lax.conv_general_dilated(
            x,
            kernel,
            [row.strides[a] if a == i else 1 for a in range(rank)],
            [(row.pads[a] * (a == i),) * 2 for a in range(rank)],  # type: ignore[misc]
            dimension_numbers=(layout, f"OI{spatial}", layout),
            feature_group_count=row.channels,
        )
    return x


def jax_forms(row: Row, taps: np.ndarray) -> dict[str, Pool]:
    """`taps` sum to 1. Every form sums in float32; in bfloat16, each also runs as it is."""
    found: dict[str, Pool] = {"depthwise convolution": functools.partial(_depthwise, row, taps)}
    if math.prod(row.window) <= 400:  # beyond that, it does hundreds of times the work
        found["slices"] = functools.partial(_slices, row, taps, False)
    if len(row.size) > 1:
        found["slices with a barrier"] = functools.partial(_slices, row, taps, True)
    if max(row.size) <= 2000:
        found["banded matrices"] = functools.partial(_banded_matrices, row, taps)
    if row.dtype == "float32":
        return found

    def widened(pool: Pool, x: jax.Array) -> jax.Array:
        y = pool(x.astype(jnp.float32))
        return y if row.dtype == "uint8" else y.astype(x.dtype)

    in_float32: dict[str, Pool] = {k: functools.partial(widened, f) for k, f in found.items()}
    if row.dtype == "uint8":
        return in_float32
    return found | {f"{name}, in float32": pool for name, pool in in_float32.items()}


def _scipy(row: Row, taps: np.ndarray, x: np.ndarray) -> np.ndarray:
    for axis, stride in zip(row.axes, row.strides, strict=True):
        x = correlate1d(x, taps, axis, np.float32, mode="constant")
        x = x[(slice(None),) * axis + (slice(None, None, stride),)]
    return x


def _opencv(row: Row, taps: np.ndarray, x: np.ndarray) -> Callable[[], list[np.ndarray]]:
    """It filters image by image, into float32 as jaxpool does. A series is an image of one row."""
    size = (1, *row.size)[-2:]
    images = x.reshape(-1, *size, row.channels if row.channels_last else 1)
    across = taps.astype(np.float32)
    down = across if len(row.size) == 2 else np.ones(1, np.float32)
    picked = tuple(slice(None, None, stride) for stride in (1, *row.strides)[-2:])

    def blur(image: np.ndarray) -> np.ndarray:
        y = cv2.sepFilter2D(image, cv2.CV_32F, across, down, borderType=cv2.BORDER_CONSTANT)
        return np.ascontiguousarray(y[picked])

    return lambda: [blur(image) for image in images]


def libraries(row: Row, taps: np.ndarray, x: np.ndarray) -> dict[str, Contender]:
    """At stride 1, symmetric taps are their own transpose, so these serve going backward too."""
    if row.dtype == "bfloat16" or (row.backward and max(row.strides) > 1):
        return {}
    found = {"SciPy": Contender(functools.partial(_scipy, row, taps, x))}
    if len(row.size) <= 2 and (row.channels <= 128 or not row.channels_last):
        found["OpenCV"] = Contender(_opencv(row, taps, x), lambda y: jnp.asarray(np.stack(y)))
    return found
