"""Estimates what the CUDA kernels can reach, from their sm_90 code, for `make gpu-estimate`.

It needs a CUDA build of jaxpool, cuobjdump and nvdisasm, and no GPU. Loops are not guessed at: a
seeded sample of each launch's blocks is executed, instruction by instruction. It fails if a launch
cannot fill an H100, or if the table in docs/cuda.md is out of date. `--publish` rewrites that.
"""

import argparse
import functools
import math
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir

from benchmarks.gpu import sass
from benchmarks.harness import workloads
from benchmarks.harness.workloads import Row
from benchmarks.peers import jax_peers
from benchmarks.report import formats, publish
from jaxpool._native import handlers

COPY_BYTES = 13  # that a multiprocessor moves in a cycle, at the speed of a copy
SAMPLE = 12  # blocks
MULTIPROCESSORS, REGISTERS, SHARED_BYTES, MOST_THREADS = 132, 2**16, 228 * 1024, 2048  # of an H100
_SYMBOLS = {"strips": "pool_stripsI{}E", "tile of floats": "pool_tileI{}fE"}
_TYPES = {"float32": "f", "bfloat16": "13__nv_bfloat16"}  # as symbols spell them


class Kernel(NamedTuple):
    code: Any
    registers: int
    spills: int  # bytes


@functools.cache
def kernel(name: str, dtype: str) -> Kernel:
    def dump(what: str) -> str:
        command = ["cuobjdump", "-arch", "sm_90", what, str(handlers.MODULES["cuda"].__file__)]
        functions = subprocess.check_output(command, text=True).split("Function")
        return next(f for f in functions if _SYMBOLS[name].format(_TYPES[dtype]) in f[:100])

    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", dump("-res-usage"))[0]
    return Kernel(sass.parse(dump("-sass")), int(registers), int(stack))


def launches(f: Callable[..., Any], shape: tuple[int, ...], dtype: str) -> Iterator[dict[str, Any]]:
    """The plans of the custom calls that `f` lowers to for CUDA."""
    traced = jax.jit(f).trace(jax.ShapeDtypeStruct(shape, dtype))
    module: Any = traced.lower(lowering_platforms=("cuda",)).compiler_ir()
    calls: list[Any] = []
    module.operation.walk(lambda op: calls.append(op) or ir.WalkResult.ADVANCE)  # type: ignore[func-returns-value]
    for call in (op for op in calls if op.name == "stablehlo.custom_call"):
        attributes = {
            a.name: a.attr.value if hasattr(a.attr, "value") else np.array(a.attr)
            for a in call.attributes["mhlo.backend_config"]
        }
        operand, result = call.operands[0].type, call.results[0].type
        kind = {"f32": "float32", "bf16": "bfloat16"}[str(operand.element_type)]
        backward = "backward" in call.attributes["call_target_name"].value
        plan = handlers.MODULES["cuda"].describe(
            kind, backward, operand.shape, result.shape, attributes
        )
        yield plan | {"dtype": kind}


class Estimate(NamedTuple):
    instructions: float  # for each byte of the operand and the result
    shared_cycles: float  # the same
    occupancy: float
    blocks: int  # of the largest launch, as is the next
    in_flight: float  # bytes that a multiprocessor's blocks can all be waiting for


def estimate(row: Row) -> Estimate:
    pool = jax_peers.in_direction(row, functools.partial(row.pool(), implementation="ffi"))
    moved = (math.prod(row.shape) + math.prod(row.pooled_shape)) * jnp.dtype(row.dtype).itemsize
    found = []
    for plan in launches(pool, row.operand_shape, row.dtype):
        compiled, blocks = kernel(plan["kernel"], plan["dtype"]), plan["blocks"]
        sample = np.random.default_rng(0).choice(blocks, min(blocks, SAMPLE), replace=False)
        launch = sass.Launch(plan, sample.tolist(), result_at=1 << 40)
        launch.run(compiled.code)
        resident = min(
            REGISTERS // (math.ceil(compiled.registers / 8) * 8 * sass.THREADS),
            SHARED_BYTES // (plan["shared_bytes"] + sass.SHARED_BASE),
            MOST_THREADS // sass.THREADS,
        )
        scale = blocks / len(sample) / moved
        in_flight = launch.most_in_flight / len(sample) * min(resident, blocks / MULTIPROCESSORS)
        occupancy = resident * sass.THREADS / MOST_THREADS
        found.append(
            Estimate(
                launch.issued * scale, launch.shared_cycles * scale, occupancy, blocks, in_flight
            )
        )
    return max(found, key=lambda e: e.blocks)._replace(
        instructions=sum(e.instructions for e in found),
        shared_cycles=sum(e.shared_cycles for e in found),
    )


def _rows(dtype: str) -> list[Row]:
    heads = [
        Row(
            f"global, {batch}x{n}x{n}x{c}",
            batch,
            (n, n),
            c,
            adaptive=(1, 1),
            channels_last=last,
            dtype=dtype,
        )
        for batch, n, c in ((1, 112, 32), (8, 56, 256))
        for last in (True, False)
    ]
    scaled = [row.scaled_to(256e6) for row in workloads.listed_rows(dtype)]
    return scaled + heads * (dtype == "float32")


def _table(by_name: dict[str, dict[Row, Estimate]]) -> str:
    lines = []
    for name, rows in by_name.items():
        first = next(iter(rows))
        budget = 6 if first.adaptive or math.prod(first.window) <= 27 else 11
        floats, halves = ([e for row, e in rows.items() if row.dtype == dtype] for dtype in _TYPES)
        cells = {
            (row.channels_last, row.backward): (
                "**{:.1f}**" if round(e.instructions, 1) > budget else "{:.1f}"
            ).format(e.instructions)
            for row, e in rows.items()
            if row.dtype == "float32"
        }
        lines.append(
            [
                name,
                str(budget),
                *(
                    cells.get((last, backward), "")
                    for last in (True, False)
                    for backward in (False, True)
                ),
                formats.span([e.instructions for e in halves], 1),
                f"{max([e.shared_cycles for e in floats], default=0) * COPY_BYTES:.1f}",
                formats.span([100 * e.occupancy for e in floats], 0),
                f"{min(e.blocks for e in rows.values()):,}",
                formats.span([e.in_flight / 1024 for e in floats], 0),
            ]
        )
    directions = [
        f"{layout}, {way}" for layout in ("last", "first") for way in ("forward", "backward")
    ]
    headings = [
        "workload",
        "budget",
        *directions,
        "bfloat16",
        "banks",
        "occupancy, %",
        "fewest blocks",
        "KiB in flight",
    ]
    kernels = {f"{name}, {dtype}": kernel(name, dtype) for name in _SYMBOLS for dtype in _TYPES}
    usage = [[name, str(k.registers), str(k.spills)] for name, k in kernels.items()]
    return (
        formats.table(headings, lines)
        + "\n\n"
        + formats.table(["kernel", "registers", "bytes spilled"], usage)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="only the rows whose label holds this text")
    parser.add_argument("--publish", action="store_true")
    options = parser.parse_args()

    by_name: dict[str, dict[Row, Estimate]] = {}
    for row in (row for dtype in _TYPES for row in _rows(dtype) if options.filter in row.label):
        found = by_name.setdefault(row.name, {})[row] = estimate(row)
        print(f"{row.label:48}", *(f"{value:9.4g}" for value in found), file=sys.stderr)
        if found.occupancy < 0.5 or found.blocks < MULTIPROCESSORS:
            sys.exit(f"{row.label} cannot fill an H100: {found}")
    print(table := _table(by_name))
    page = publish.PAGE.with_name("cuda.md")
    text = publish.rewritten(page.read_text(), {"estimate": table})
    if options.publish:
        page.write_text(text)
    elif not options.filter and text != page.read_text():
        sys.exit(f"the table in {page} is out of date")


if __name__ == "__main__":
    main()
