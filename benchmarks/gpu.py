"""The workloads on a GPU: python -m benchmarks.gpu [--megabytes N]

Here the floor is a device copy that moves as many bytes as the row does.
"""

import argparse
import dataclasses
import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch

from benchmarks import rows, timing, workloads

QUEUED_CALLS = 10


def _finish(result: Any) -> None:
    jax.block_until_ready(result)
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def _device_seconds(run: Callable[[], Any]) -> float:
    """The device's time per call. Calls are queued ahead of it, which hides their launches, and a
    shorter queue is subtracted, which removes the first launch and the final wait."""

    def queue(calls: int) -> float:
        start = time.perf_counter()
        _finish([run() for _ in range(calls)])
        return time.perf_counter() - start

    single = queue(1)
    if single > timing.TURN_SECONDS:  # so slow that its launch does not matter
        return single
    queue(QUEUED_CALLS + 1)  # lets the allocators grow
    return (queue(QUEUED_CALLS + 1) - single) / QUEUED_CALLS


def _measure(row: workloads.Row) -> rows.Result:
    operand = rows.random_operand(row)
    moved = jnp.zeros((math.prod(row.shape) + math.prod(row.pooled_shape)) // 2, row.dtype)
    copy = timing.Contender(torch.from_dlpack(moved.block_until_ready()).clone)
    _finish(copy.run())
    contenders = rows.contenders(row, operand.block_until_ready())
    peers = contenders.keys() - {"jaxpool"}
    return rows.Result(row, timing.race(contenders | {"floor": copy}, _device_seconds, peers=peers))


def _scaled(row: workloads.Row, megabytes: int) -> workloads.Row:
    item_bytes = math.prod(row.shape[1:]) * jnp.dtype(row.dtype).itemsize
    return dataclasses.replace(row, batch=math.ceil(megabytes * 1e6 / item_bytes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=256, help="of each input; far past L2")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    scale = functools.partial(_scaled, megabytes=options.megabytes)
    results = rows.measure_all([*map(scale, workloads.listed_rows(options.dtype))], _measure)

    small = [r for r in results if r.row.window and max(r.row.window) <= 3]
    worst = min(results, key=lambda result: result.speedup)
    bandwidth = statistics.geometric_mean(1 / result.over_floor for result in small)
    print(f"\n{jax.devices()[0].device_kind}, {options.dtype}")
    print(f"against the fastest peer, geometric mean  {rows.mean_speedup(results):5.2f}x")
    print(f"the worst row                             {worst.speedup:5.2f}x  {worst.row.label}")
    print(f"share of copy bandwidth, windows to 3x3   {bandwidth:6.0%}")


if __name__ == "__main__":
    main()
