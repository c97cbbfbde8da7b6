"""Checks contenders' answers, and then times them in turns."""

import contextlib
import ctypes
import dataclasses
import functools
import pathlib
import statistics
import sys
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

ROUNDS = 7
TURN_SECONDS = 0.01
# A peer this many times as slow as the best one stops once its times add up to this much.
HOPELESS_FACTOR = 10
HOPELESS_SECONDS = 0.1


def _flat(y: Any) -> jax.Array:
    return ravel_pytree(y)[0]


@dataclasses.dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]  # may return before the result is ready
    read: Callable[[Any], jax.Array] = _flat


def jax_contender(f: Callable[..., Any], *operands: Any) -> Contender:
    return Contender(functools.partial(f, *operands))


def keep_freed_memory() -> None:
    """Stops glibc from unmapping freed blocks, whose page faults would swamp every kernel."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
    bytearray(b"x") * 1_500_000_000  # faults the heap in now, rather than in somebody's turn


@jax.jit
def _distance(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.abs(a.ravel().astype("float32") - b.ravel()).max()


def correct_only(
    contenders: Mapping[str, Contender], expected: jax.Array, dtype: str = "float32"
) -> dict[str, Contender]:
    """Drops peers whose answer is wrong. A wrong answer of jaxpool's ends the benchmark."""
    # Loose enough for a peer that sums a few terms in half precision.
    bound = (1e-3 if dtype == "float32" else 0.03) * _distance(expected, jnp.zeros(1))
    if dtype == "uint8":  # peers round halves in their own ways
        bound = 1
    correct = {}
    for name, contender in contenders.items():
        error = _distance(contender.read(contender.run()), expected)
        if error <= bound:
            correct[name] = contender
        elif name == "jaxpool":
            raise AssertionError(f"jaxpool is off by {error}")
        else:
            print(f"  not timed: {name} is off by {error:.2g}", file=sys.stderr)
    return correct


def running_threads() -> int:
    """Of this process, the caller included. Its CPU clock would lag by a tick of the scheduler."""
    count = 0
    for stat in pathlib.Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # it has ended
            count += stat.read_text().rpartition(") ")[2].startswith("R")
    return count


def _wait_until_idle() -> None:
    """The last contender's threads may spin for a while, and would slow this one."""
    for _ in range(200):
        time.sleep(0.002)
        if running_threads() <= 1:
            return
    print("  other threads still run", file=sys.stderr)


def take_turn(run: Callable[[], Any]) -> float:
    _wait_until_idle()
    times: list[float] = []
    while sum(times) < TURN_SECONDS or (len(times) < 5 and sum(times) < 3 * TURN_SECONDS):
        start = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :])  # the first third warms up


def _hopeless(name: str, turns: Mapping[str, list[float]], peers: Collection[str]) -> bool:
    if name not in peers or sum(turns[name]) < HOPELESS_SECONDS:
        return False
    best = min(statistics.median(turns[peer]) for peer in peers)
    return min(turns[name]) > HOPELESS_FACTOR * best


def race(
    contenders: Mapping[str, Contender],
    turn: Callable[[Callable[[], Any]], float] = take_turn,
    *,
    peers: Collection[str] = (),
    rounds: int = ROUNDS,
) -> dict[str, float]:
    """Each contender's seconds per call: the median over rounds of its median in a turn.

    All must have run once, so that none compiles here. Only hopeless `peers` miss a turn.
    """
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            if not _hopeless(name, turns, peers):
                turns[name].append(turn(contender.run))
    return {name: statistics.median(times) for name, times in turns.items()}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The times of a few contenders, to be read against the first."""

    title: str
    seconds: dict[str, float]


# Races by title, not yet run. Each gives the seconds of a `Comparison`.
Cases = dict[str, Callable[[], dict[str, float]]]


def compare(
    contenders: Mapping[str, Contender], peers: Collection[str] = (), dtype: str = "float32"
) -> dict[str, float]:
    """Races the contenders whose answer matches the last one's."""
    reference = list(contenders.values())[-1]
    correct = correct_only(contenders, reference.read(reference.run()), dtype)
    return race(correct, peers=correct.keys() & peers)
