"""What is measured: pooling calls from real models, and random ones like them."""

import dataclasses
import functools
import json
import math
import pathlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

import jax

import jaxpool

Sizes = tuple[int, ...]


def dimensions(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


@dataclasses.dataclass(frozen=True)
class Row:
    """One pooling call, in one layout, direction and dtype."""

    name: str
    batch: int
    size: Sizes
    channels: int
    window: Sizes = ()
    strides: Sizes = ()
    padding: Sizes = ()
    adaptive: Sizes = ()
    ceil_mode: bool = False
    count_include_pad: bool = True
    channels_last: bool = True
    backward: bool = False
    dtype: str = "float32"

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Row":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()
        }
        return cls(**fields)

    @property
    def label(self) -> str:
        layout = "last" if self.channels_last else "first"
        return f"{self.name} {layout} {'backward' if self.backward else 'forward'} {self.dtype}"

    @property
    def axes(self) -> Sizes:
        first = 1 if self.channels_last else 2
        return tuple(range(first, first + len(self.size)))

    @property
    def pads(self) -> Sizes:
        return self.padding or (0,) * len(self.size)

    @property
    def pads_with_overhang(self) -> list[tuple[int, int]]:
        """Each axis's low and high padding, grown to hold the overhang of ceil mode."""
        return [
            (p, max((m - 1) * s + k - n - p, p))
            for n, m, k, s, p in zip(
                self.size, self.pooled_size, self.window, self.strides, self.pads, strict=True
            )
        ]

    def shape_with(self, size: Sequence[int], batch: int, channels: int) -> Sizes:
        return (batch, *size, channels) if self.channels_last else (batch, channels, *size)

    @property
    def shape(self) -> Sizes:
        return self.shape_with(self.size, self.batch, self.channels)

    @functools.cached_property
    def pooled_shape(self) -> Sizes:
        return jax.eval_shape(self.pool(), jax.ShapeDtypeStruct(self.shape, self.dtype)).shape

    @property
    def pooled_size(self) -> Sizes:
        return tuple(self.pooled_shape[axis] for axis in self.axes)

    @property
    def operand_shape(self) -> Sizes:
        return self.pooled_shape if self.backward else self.shape

    @property
    def result_shape(self) -> Sizes:
        return self.shape if self.backward else self.pooled_shape

    def pool(self) -> functools.partial[jax.Array]:
        if self.adaptive:
            return functools.partial(
                jaxpool.adaptive_avg_pool, output_shape=self.adaptive, axes=self.axes
            )
        return functools.partial(
            jaxpool.avg_pool,
            window_shape=self.window,
            strides=self.strides,
            padding=self.pads,
            count_include_pad=self.count_include_pad,
            ceil_mode=self.ceil_mode,
            axes=self.axes,
        )

    def scaled_to(self, size: float) -> "Row":
        """With a batch that makes the input `size` bytes."""
        item_bytes = math.prod(self.shape[1:]) * jax.numpy.dtype(self.dtype).itemsize
        return dataclasses.replace(self, batch=math.ceil(size / item_bytes))

    def as_fixed(self) -> "Row":
        """The same call with fixed windows, if adaptive ones divide the input."""
        if not self.adaptive or any(n % m for n, m in zip(self.size, self.adaptive, strict=True)):
            return self
        window = tuple(n // m for n, m in zip(self.size, self.adaptive, strict=True))
        return dataclasses.replace(self, adaptive=(), window=window, strides=window)


def centred(
    batch: int, size: Sizes, channels: int, window: int, stride: int = 1, channels_last: bool = True
) -> Row:
    """A square window, with half of it as padding."""
    windows, strides, pads = ((n,) * len(size) for n in (window, stride, window // 2))
    row = Row("", batch, size, channels, windows, strides, pads, channels_last=channels_last)
    name = f"{dimensions(row.shape)}, window {window}" + f", stride {stride}" * (stride > 1)
    return dataclasses.replace(row, name=name + ", channels first" * (not channels_last))


def listed_rows(dtype: str) -> Iterator[Row]:
    """Each workload in both layouts and both directions. One channel has only one layout."""
    for entry in json.loads(pathlib.Path(__file__).with_name("workloads.json").read_text()):
        row = Row.from_json(entry)
        for last in (True, False) if row.channels > 1 else (True,):
            for backward in (False, True):
                yield dataclasses.replace(row, channels_last=last, backward=backward, dtype=dtype)


def _random_row(rng: random.Random, dtype: str) -> Row:
    rank = rng.choice([1, 2, 2, 2, 3])
    smallest, largest = ((50, 200_000), (7, 1100), (6, 100))[rank - 1]
    side = smallest * (largest / smallest) ** rng.random()
    size = tuple(max(round(side * rng.choice([1, 1, 1, 0.75, 1.33])), 4) for _ in range(rank))
    channels = rng.choice([1, 2, 3, 4, 6, 12, 16, 24, 32, 48, 64, 80, 100, 128, 256, 384, 1024])
    row = Row("", rng.choice([1, 2, 4, 8, 16, 32, 64, 128]), size, channels, dtype=dtype)
    row = dataclasses.replace(row, channels_last=rng.random() < 0.5, backward=rng.random() < 0.5)
    kind = rng.choice(["tiled", "tiled", "strided", "strided", "smoothing", "global", "adaptive"])
    if kind in ("global", "adaptive"):
        ratio = rng.choice([0.1, 0.3, 0.45, 0.7, 1.5]) if kind == "adaptive" else 0
        adaptive = tuple(min(max(round(n * ratio), 1), 600) for n in size)
        return dataclasses.replace(row, name=f"{kind} {adaptive}", adaptive=adaptive)
    if kind == "tiled":
        window = stride = rng.choice([2, 2, 2, 3, 4, 5, 7, 8, 16])
    elif kind == "strided":
        window, stride = rng.choice(
            [(3, 2), (3, 2), (4, 2), (5, 2), (5, 3), (7, 4), (9, 3), (16, 8)]
        )
    else:
        window, stride = rng.choice([2, 3, 3, 5, 7, 9, 15, 31]), 1
    window = min(window, *size)
    pad = rng.choice([0, window // 2]) if kind != "tiled" else 0
    return dataclasses.replace(
        row,
        name=f"k{window} s{stride} p{pad}",
        window=(window,) * rank,
        strides=(stride,) * rank,
        padding=(pad,) * rank,
        ceil_mode=rng.random() < 0.2,
        count_include_pad=rng.random() < 0.6,
    )


def random_rows(seed: int, count: int, dtype: str) -> Iterator[Row]:
    """Calls of 1 to 3 dimensions on 100,000 to 8 million elements."""
    rng = random.Random(seed)
    while count:
        row = _random_row(rng, dtype)
        if 1e5 <= max(math.prod(row.shape), math.prod(row.pooled_shape)) <= 8e6:
            count -= 1
            yield dataclasses.replace(row, name=f"{dimensions(row.shape)} {row.name}")
