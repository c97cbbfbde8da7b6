"""Looks for calls that take far longer than their size explains."""

import contextlib
import dataclasses
import functools
import math
import random
import statistics
import sys
import time
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from benchmarks.harness import bounded, timing
from benchmarks.suites import extremes
from benchmarks.suites.extremes import Call

LIMIT_SECONDS = 5  # a call that takes longer is stopped
ENOUGH_SECONDS = 2  # a call takes no more turns once its times add up to this


@dataclasses.dataclass(frozen=True)
class Time:
    label: str
    windows: str
    bytes_moved: int
    seconds: float
    stopped: bool  # then `seconds` is only a lower bound


def pairs() -> Iterator[tuple[Call, Call]]:
    """A cheap call, and a neighbour that a simple algorithm would take far longer over."""
    neighbours: list[tuple[Call, dict[str, int]]] = [
        (Call((512, 512), 64, window=7), {"window": 127}),
        (Call((512, 512), 64, window=7), {"window": 255}),
        (Call((64, 64, 64), 32, window=7), {"window": 31}),
        (Call((4096, 4096), 1, window=7), {"window": 1001}),
        (Call((20_000_000,), 1, window=7), {"window": 1_000_001}),
        (Call((2_000_000,), 1, window=1001), {"dilation": 16}),
        (Call((125_000,), 16, window=1001), {"dilation": 2}),
        (Call((666_666,), 3, window=300_929), {"dilation": 2}),
        (Call((4_000_000,), 1, adaptive=2_000_000), {"adaptive": 3_999_999}),
    ]
    for call, change in neighbours:
        for backward in (False, True):
            cheap = dataclasses.replace(call, backward=backward)
            yield cheap, dataclasses.replace(cheap, **change)  # type: ignore[arg-type]


def random_calls(seed: int, count: int) -> Iterator[Call]:
    """Calls of 1 to 4 dimensions on 1 to 16 MB, with windows of any length that fits."""
    rng = random.Random(seed)

    def spread(low: float, high: float) -> int:
        return round(low * (high / low) ** rng.random())

    while count:
        rank, channels = rng.choice([1, 1, 2, 2, 3, 4]), rng.choice([1, spread(2, 512)])
        side = (spread(3e5, 4e6) / channels) ** (1 / rank)
        size = tuple(round(side * rng.uniform(0.7, 1.4)) for _ in range(rank))
        dilation = rng.choice([1, spread(2, 32)])
        longest = (min(size) - 1) // dilation + 1
        if longest < 2 or not 1e6 < 4 * channels * math.prod(size) <= 16e6:
            continue
        window = spread(2, longest)
        stride = rng.choice([1, 1, spread(2, 4), spread(1, window)])
        padding, last, backward = (
            rng.choice(["SAME", "VALID"]),
            rng.random() < 0.5,
            rng.random() < 0.5,
        )
        yield Call(size, channels, window, stride, dilation, padding, 0, last, backward)
        count -= 1


def _turns(call: Call) -> Iterator[float | None]:
    """The steps of `bounded.Worker.run`: setting up, a first call that is checked, and turns."""
    cells = np.random.default_rng(0).random(call.operand_shape, np.float32) - np.float32(0.5)
    operand = jax.block_until_ready(jax.numpy.asarray(cells))
    pool = jax.jit(call.in_direction())
    pool.lower(operand).compile()
    yield None
    start = time.perf_counter()
    result = np.asarray(pool(operand))
    spent = time.perf_counter() - start
    yield spent
    extremes.spot_check(call, cells, result)
    del result
    for _ in range(timing.ROUNDS):
        if spent >= ENOUGH_SECONDS:
            return
        seconds = timing.take_turn(functools.partial(pool, operand))
        spent += seconds
        yield seconds


def measure(calls: Iterable[Call]) -> dict[Call, Time]:
    found = {}
    with contextlib.closing(bounded.Worker(timing.keep_freed_memory)) as worker:
        for call in dict.fromkeys(calls):
            times = worker.run(_turns, call, LIMIT_SECONDS)
            seconds = statistics.median(times[1:] or times or [LIMIT_SECONDS])
            found[call] = Time(call.label, call.windows, call.bytes_moved, seconds, not times)
            note = "" if times else " or more"
            print(f"{call.label:76} {seconds * 1e3:9.2f} ms{note}", file=sys.stderr, flush=True)
    return found
