"""The workloads on a GPU: python -m benchmarks.gpu.measure

Here the floor is a device copy that moves as many bytes as the row does. Rows run in a seeded
random order, so that those that fit the time are a fair sample.
"""

import argparse
import dataclasses
import json
import math
import pathlib
import random
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch

from benchmarks.harness import timing, workloads
from benchmarks.report import formats, tables
from benchmarks.suites import rows

CALLS = 5
LOWERING = 'implementation="xla"'


def _finish(result: Any) -> None:
    jax.block_until_ready(result)
    torch.cuda.synchronize()


def _device_seconds(run: Callable[[], Any]) -> float:
    """The time of a call's kernels. The profiler sees all of the process's, XLA's too."""
    start = time.perf_counter()
    _finish(run())
    calls = CALLS if time.perf_counter() - start < timing.TURN_SECONDS else 1
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        _finish([run() for _ in range(calls)])
    kernels = [event for event in profile.events() if event.device_type.name == "CUDA"]
    if not kernels:
        raise RuntimeError("the profiler saw no kernel")
    return sum(kernel.time_range.elapsed_us() for kernel in kernels) / calls / 1e6


def _measure(row: workloads.Row) -> tuple[rows.Result, float]:
    """Also gives the seconds of jaxpool's XLA lowering, which is no peer."""
    operand = rows.random_operand(row).block_until_ready()
    moved = jnp.zeros((math.prod(row.shape) + math.prod(row.pooled_shape)) // 2, row.dtype)
    lowering = rows.lowering(row, operand)
    contenders = rows.contenders(row, operand, lowering) | {
        LOWERING: lowering,
        "floor": timing.Contender(torch.from_dlpack(moved.block_until_ready()).clone),
    }
    turn = timing.take_turn if jax.default_backend() == "cpu" else _device_seconds
    seconds = timing.race(contenders, turn, rounds=1)
    of_lowering = seconds.pop(LOWERING)
    return rows.Result(row, seconds), of_lowering


def _summary(dtype: str, measured: list[tuple[rows.Result, float]]) -> str:
    results = [result for result, _ in measured]
    worst = min(results, key=lambda result: result.speedup)
    gains = {r.row.label: seconds / r.seconds["jaxpool"] for r, seconds in measured}
    least = min(gains, key=gains.__getitem__)
    small = [1 / r.over_floor for r in results if r.row.window and max(r.row.window) <= 3]
    mean, bandwidth = (
        statistics.geometric_mean(v or [math.nan]) for v in ([*gains.values()], small)
    )
    return (
        f"{dtype}, {len(results)} rows\n"
        f"  over the fastest peer {rows.mean_speedup(results):.2f}x; "
        f"worst {worst.speedup:.2f}x, {worst.row.label}\n"
        f"  over {LOWERING} {mean:.2f}x; worst {gains[least]:.2f}x, {least}\n"
        f"  of copy bandwidth, windows to 3x3: {bandwidth:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=256, help="of each input; far past L2")
    parser.add_argument("--filter", action="append", default=[], help="text that labels must hold")
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which no row starts")
    parser.add_argument("--output", type=pathlib.Path, default="build/gpu")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    listed = [row for dtype in tables.DTYPES for row in workloads.listed_rows(dtype)]
    wanted = [row for row in listed if all(text in row.label for text in options.filter)]
    if not wanted:
        parser.error(f"no label holds all of {options.filter}. The first is {listed[0].label!r}")

    options.output.mkdir(parents=True, exist_ok=True)
    measured: dict[workloads.Row, tuple[rows.Result, float]] = {}
    failed = []
    for row in random.Random(0).sample(wanted, len(wanted)):
        try:
            measured[row] = _measure(row.scaled_to(options.megabytes * 1e6))
            print(measured[row][0])
        except Exception as error:  # the other rows may be the only ones measured for a long time
            traceback.print_exc()
            failed.append(f"{row.label}: {error!r}")
        entries = [dataclasses.asdict(r) | {"lowering": s} for r, s in measured.values()]
        (options.output / "results.json").write_text(json.dumps(entries))
        if time.monotonic() > deadline:
            break

    by_dtype: dict[str, list[tuple[rows.Result, float]]] = {}
    for row in filter(measured.__contains__, wanted):
        by_dtype.setdefault(row.dtype, []).append(measured[row])
    if results := {dtype: [r for r, _ in found] for dtype, found in by_dtype.items()}:
        formats.chart(results, options.output / "speedup.png")
    print(f"{jax.devices()[0].device_kind}: {len(measured)} of {len(wanted)} rows")
    print(*(_summary(dtype, found) for dtype, found in by_dtype.items()), sep="\n")
    if failed:
        sys.exit(f"{len(failed)} rows failed. The first is {failed[0]}")


if __name__ == "__main__":
    main()
