"""The memory that the XLA lowering moves on an H100, as compiled: python -m benchmarks.gpu.traffic

It fails if a small window or a global pool takes more kernels or temporaries than the usual form
of it, or if the table in docs/benchmarks.md is out of date. `--publish` rewrites the table.
"""

import argparse
import dataclasses
import functools
import math
import re
import sys
from typing import Any, NamedTuple

import jax.numpy as jnp

from benchmarks.gpu import h100
from benchmarks.harness import workloads
from benchmarks.harness.workloads import Row
from benchmarks.peers import jax_peers
from benchmarks.report import formats, publish

SMALL_WINDOW = 27  # taps


class Cost(NamedTuple):
    kernels: int
    traffic: float  # over the operand and result, if each temporary is written and read once


def cost(row: Row, pool: jax_peers.Pool) -> Cost:
    program = h100.compile_for(jax_peers.in_direction(row, pool), row.operand_shape, row.dtype)
    entry = str(program.as_text()).partition("ENTRY")[2]
    memory: Any = program.memory_analysis()
    least = memory.argument_size_in_bytes + memory.output_size_in_bytes
    kernels = re.findall(r" (?:fusion|custom-call|copy|transpose|while)\(", entry)
    return Cost(len(kernels), 1 + 2 * memory.temp_size_in_bytes / least)


def _allowed(row: Row) -> tuple[str, Cost | None]:
    """What the row is held to, if anything."""
    if row.adaptive and math.prod(row.adaptive) == 1:
        return "`jnp.mean`", cost(row, functools.partial(jnp.mean, axis=row.axes, keepdims=True))
    if row.adaptive:
        taps = math.prod(-(-n // m) + 1 for n, m in zip(row.size, row.adaptive, strict=True))
        return ("one pass", Cost(1, 1)) if taps <= SMALL_WINDOW else ("", None)
    if math.prod(row.window) > SMALL_WINDOW:
        return "", None
    return "Flax", cost(row, functools.partial(jax_peers.flax_form, row))


def _cells(costs: list[Cost]) -> list[str]:
    return [
        formats.span([c.kernels for c in costs], 0),
        formats.span([c.traffic for c in costs], 2),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true")
    options = parser.parse_args()

    by_name: dict[str, list[Row]] = {}
    for row in (*workloads.listed_rows("float32"), *workloads.listed_rows("bfloat16")):
        by_name.setdefault(row.name, []).append(row)
    # Too many windows for one table of their divisors.
    by_name["stem-downsample, 224x224, padding not counted"] = [
        dataclasses.replace(row, size=(224, 224), channels=3, batch=1, count_include_pad=False)
        for row in by_name["stem-downsample"]
    ]
    lines, faults = [], []
    for name, rows in by_name.items():
        ours = [cost(row, functools.partial(row.pool(), implementation="xla")) for row in rows]
        peers, limits = zip(*map(_allowed, rows), strict=True)
        for row, found, limit in zip(rows, ours, limits, strict=True):
            if limit and (found.kernels > limit.kernels or found.traffic > limit.traffic):
                faults.append(f"{row.label}: {found}, against {limit}")
        theirs = _cells(list(limits)) if peers[0] else ["", ""]
        lines.append([name, *_cells(ours), peers[0], *theirs])

    table = formats.table(
        ["workload", "kernels", "traffic", "held to", "kernels", "traffic"], lines
    )
    print(table)
    page = publish.rewritten(publish.PAGE.read_text(), {"traffic": table})
    if options.publish:
        publish.PAGE.write_text(page)
    elif page != publish.PAGE.read_text():
        faults.append(f"the table in {publish.PAGE.name} is out of date")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
