"""Races jaxpool against every peer of a row."""

import concurrent.futures
import dataclasses
import functools
import math
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence

import jax
import numpy as np

from benchmarks.harness import timing
from benchmarks.harness.workloads import Row
from benchmarks.peers import floor, jax_peers, onednn, other_peers


@dataclasses.dataclass(frozen=True)
class Result:
    row: Row
    seconds: dict[str, float]

    @property
    def peers(self) -> set[str]:
        return self.seconds.keys() - {"jaxpool", "floor"}

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds["jaxpool"]

    @property
    def over_floor(self) -> float:
        return self.seconds["jaxpool"] / self.seconds["floor"]

    def __str__(self) -> str:
        return (
            f"{self.row.label:56} {self.seconds['jaxpool'] * 1e3:7.3f} ms "
            f"{self.over_floor:5.2f} of floor {self.speedup:6.2f}x {self.fastest_peer}"
        )


def mean_speedup(results: Iterable[Result]) -> float:
    return statistics.geometric_mean(result.speedup for result in results)


def random_operand(row: Row) -> jax.Array:
    return jax.random.normal(jax.random.key(0, impl="rbg"), row.operand_shape, row.dtype)


def lowering(row: Row, operand: jax.Array) -> timing.Contender:
    """The XLA lowering, which shares no code with the kernels. All others must agree with it."""
    pool = jax_peers.in_direction(row, functools.partial(row.pool(), implementation="xla"))
    return timing.jax_contender(pool, operand)


def ours(row: Row, operand: jax.Array) -> timing.Contender:
    return timing.jax_contender(jax_peers.in_direction(row, row.pool()), operand)


def _peers(row: Row, operand: jax.Array) -> dict[str, timing.Contender]:
    found = {
        name: timing.jax_contender(jax_peers.in_direction(row, pool), operand)
        for name, pool in jax_peers.forms(row).items()
    }
    found |= other_peers.pytorch(row, operand)
    if jax.default_backend() == "cpu":
        found |= other_peers.onnx_runtime(row, np.asarray(operand))
        found |= onednn.contenders(row, operand)
    return found


def contenders(
    row: Row, operand: jax.Array, reference: timing.Contender
) -> dict[str, timing.Contender]:
    """jaxpool, and the peers that apply to the row and get it right."""
    found = {"jaxpool": ours(row, operand)} | _peers(row, operand)
    if row.channels == 1:  # the layouts are the same memory, but a peer may be faster in one
        twin = dataclasses.replace(row, channels_last=not row.channels_last)
        peers = _peers(twin, operand.reshape(twin.operand_shape))
        found |= {f"{name}, other layout": peer for name, peer in peers.items()}
    if jax.default_backend() != "cpu":  # compiles them side by side
        with concurrent.futures.ThreadPoolExecutor() as threads:
            list(threads.map(lambda contender: contender.run(), found.values()))
    return timing.correct_only(found, reference.run().astype("float32"), row.dtype)


def _elements_read(row: Row) -> int:
    """Going forward, cells that lie between or after the windows need no reading."""
    if row.backward or row.adaptive:
        return math.prod(row.operand_shape)
    cells = [
        len({i * s - p + tap for i in range(m) for tap in range(k)}.intersection(range(n)))
        for n, m, k, s, p in zip(
            row.size, row.pooled_size, row.window, row.strides, row.pads, strict=True
        )
    ]
    return row.batch * row.channels * max(math.prod(cells), 1)


def measure(row: Row) -> Result:
    operand = random_operand(row)
    found = contenders(row, operand, lowering(row, operand))
    floors = floor.finalists(operand.ravel()[: _elements_read(row)], row.result_shape)
    seconds = timing.race(found | floors, peers=found.keys() - {"jaxpool"})
    lowest = min(seconds.pop(name) for name in floors)
    return Result(row, seconds | {"floor": lowest})


def measure_all(rows: Sequence[Row], measure: Callable[[Row], Result] = measure) -> list[Result]:
    results = []
    for i, row in enumerate(rows, 1):
        results.append(measure(row))
        print(f"[{i:3}/{len(rows)}] {results[-1]}", file=sys.stderr, flush=True)
    return results
