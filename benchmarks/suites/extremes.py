"""Calls with extreme windows, on which no peer finishes, and a spot check of their answers."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import numpy as np
from jax import lax

import jaxpool
from benchmarks.harness.workloads import Sizes, dimensions


@dataclasses.dataclass(frozen=True)
class Call:
    """A float32 pooling of one item, alike on every pooled axis."""

    size: Sizes
    channels: int
    window: int = 0
    stride: int = 1
    dilation: int = 1
    padding: str = "SAME"
    adaptive: int = 0
    channels_last: bool = True
    backward: bool = False

    @property
    def shape(self) -> Sizes:
        return (*self.size, self.channels) if self.channels_last else (self.channels, *self.size)

    @property
    def axes(self) -> Sizes:
        return tuple(i + (not self.channels_last) for i in range(len(self.size)))

    @property
    def windows(self) -> str:
        if self.adaptive:
            return f"adaptive to {self.adaptive}"
        options = {"stride": self.stride, "dilation": self.dilation}
        return f"window {self.window}" + "".join(f", {k} {v}" for k, v in options.items() if v > 1)

    @property
    def label(self) -> str:
        padding = "" if self.adaptive else f" {self.padding}"
        layout = "last" if self.channels_last else "first"
        direction = "backward" if self.backward else "forward"
        return f"{dimensions(self.shape)} {self.windows}{padding} {layout} {direction}"

    def pool(self, x: jax.Array) -> jax.Array:
        rank = len(self.size)
        if self.adaptive:
            return jaxpool.adaptive_avg_pool(x, (self.adaptive,) * rank, axes=self.axes)
        window = (self.window,) * rank
        return jaxpool.avg_pool(
            x, window, self.stride, self.padding, axes=self.axes, dilation=self.dilation
        )

    @functools.cached_property
    def pooled_shape(self) -> Sizes:
        return jax.eval_shape(self.pool, jax.ShapeDtypeStruct(self.shape, "float32")).shape

    @property
    def operand_shape(self) -> Sizes:
        return self.pooled_shape if self.backward else self.shape

    @property
    def bytes_moved(self) -> int:
        return 4 * (math.prod(self.shape) + math.prod(self.pooled_shape))

    def in_direction(self) -> Callable[[jax.Array], jax.Array]:
        if not self.backward:
            return self.pool
        return lambda g: jax.vjp(self.pool, jax.numpy.zeros(self.shape))[1](g)[0]


def _terms(call: Call, n: int, m: int, i: int) -> tuple[np.ndarray, np.ndarray]:
    """On an axis of n cells and m windows, the operand's indices and weights in result i."""
    if call.adaptive:
        sources, results = (m, n) if call.backward else (n, m)
        indices = np.arange(i * sources // results, -(-(i + 1) * sources // results))
        windows = indices if call.backward else np.full_like(indices, i)
        return indices, 1 / (-(-(windows + 1) * n // m) - windows * n // m)
    span = (call.window - 1) * call.dilation + 1
    ((low, _),) = lax.padtype_to_pads([n], [span], [call.stride], call.padding)
    taps = np.arange(call.window) * call.dilation - low
    if call.backward:
        indices = (i - taps)[(i - taps) % call.stride == 0] // call.stride
    else:
        indices = i * call.stride + taps
    indices = indices[(indices >= 0) & (indices < (m if call.backward else n))]
    return indices, np.full(len(indices), 1 / call.window)


def spot_check(call: Call, operand: np.ndarray, result: np.ndarray) -> None:
    """Compares two corners of `result`, and a few random elements, with the definition."""
    inner = np.random.default_rng(0).integers(result.shape, size=(4, result.ndim))
    bound = 1e-3 * np.abs(result).max()
    for index in [(0,) * result.ndim, tuple(n - 1 for n in result.shape), *map(tuple, inner)]:
        terms = [_terms(call, call.shape[a], call.pooled_shape[a], index[a]) for a in call.axes]
        plane = operand[..., index[-1]] if call.channels_last else operand[index[0]]
        expected = plane[np.ix_(*(indices for indices, _ in terms))]
        for _, weights in reversed(terms):
            expected = (expected * weights).sum(-1)
        if not abs(result[index] - expected) <= bound:
            raise AssertionError(f"{call.label} gives {result[index]}, not {expected}, at {index}")
