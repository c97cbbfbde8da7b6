"""How the time depends on the window, the batch and the allocator, and what a small call costs."""

import dataclasses
import functools

from benchmarks.harness import timing
from benchmarks.harness.workloads import Row
from benchmarks.peers import jax_peers
from benchmarks.suites import rows


def _ours(row: Row) -> timing.Contender:
    operand = rows.random_operand(row)
    found = {"jaxpool": rows.ours(row, operand)}
    return timing.correct_only(found, rows.lowering(row, operand).run())["jaxpool"]


def _compare(variants: dict[str, Row]) -> dict[str, float]:
    return timing.race({name: _ours(row) for name, row in variants.items()})


def _against_peers(row: Row, *, jax_only: bool = False) -> dict[str, float]:
    operand = rows.random_operand(row)
    found = rows.contenders(row, operand, rows.lowering(row, operand))
    peers = [name for name in (jax_peers.forms(row) if jax_only else found) if name != "jaxpool"]
    seconds = timing.race({name: found[name] for name in ["jaxpool", *peers]}, peers=peers)
    best = min(peers, key=seconds.__getitem__)
    return {"jaxpool": seconds["jaxpool"], best: seconds[best]}


def cases() -> timing.Cases:
    found: timing.Cases = {}
    for backward in (False, True):
        direction = "backward" if backward else "forward"
        small = Row("", 4, (1024, 1024), 1, (7, 7), (1, 1), (3, 3), backward=backward)
        large = dataclasses.replace(small, window=(127, 127), padding=(63, 63))
        title = f"4x1024x1024x1, stride 1, {direction}"
        found[title] = functools.partial(_compare, {"7x7 window": small, "127x127 window": large})
        few = Row("", 16, (112, 112), 64, (3, 3), (2, 2), (1, 1), backward=backward)
        many = dataclasses.replace(few, batch=160)
        title = f"Nx112x112x64, 3x3 window, stride 2, {direction}"
        found[title] = functools.partial(_compare, {"batch 16": few, "batch 160": many})
    tiny = Row("", 1, (28, 28), 6, (2, 2), (2, 2))
    found["1x28x28x6, 2x2 window, one jitted call"] = lambda: _against_peers(tiny, jax_only=True)
    return found


def large_result_cases() -> timing.Cases:
    """Results of 50 MB or more. These mean something only under the default allocator."""
    halving = Row("", 32, (56, 56), 128, (2, 2), (2, 2), backward=True)
    smoothing = Row("", 16, (112, 112), 64, (3, 3), (1, 1), (1, 1))
    return {
        "32x56x56x128, 2x2 window, backward": lambda: _against_peers(halving),
        "16x112x112x64, 3x3 window, stride 1, forward": lambda: _against_peers(smoothing),
    }
