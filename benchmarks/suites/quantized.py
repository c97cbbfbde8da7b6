"""`quantized_avg_pool` of uint8, on the workloads that have fixed windows and on 1080p frames."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.harness import timing, workloads
from benchmarks.harness.workloads import Row
from benchmarks.peers import byte_peers

_FRAMES = [
    Row(f"1080p, {colours}, {k}x{k} at stride {s}", 1, (1080, 1920), channels, (k, k), (s, s))
    for channels, colours in ((3, "RGB"), (1, "grey"))
    for k, s in ((2, 2), (4, 4), (3, 1))
]


def _compare(row: Row, zero_point: int) -> dict[str, float]:
    q = np.random.default_rng(0).integers(256, size=row.shape, dtype=np.uint8)

    def ours(implementation: Literal["xla"] | None) -> timing.Contender:
        pool = functools.partial(
            jaxpool.quantized_avg_pool,
            **row.pool().keywords,
            zero_point=zero_point,
            implementation=implementation,
        )
        return timing.jax_contender(jax.jit(pool), jnp.asarray(q))

    peers = byte_peers.contenders(row, q, zero_point)
    found = timing.correct_only({"jaxpool": ours(None)} | peers, ours("xla").run(), "uint8")
    return timing.race(found, peers=found.keys() & peers)


def cases() -> timing.Cases:
    found: timing.Cases = {}
    for row in map(Row.as_fixed, workloads.listed_rows("float32")):
        if not row.adaptive and not row.backward:
            title = f"{row.name}, channels {'last' if row.channels_last else 'first'}"
            found[title] = functools.partial(_compare, row, zero_point=128)
    return found | {row.name: functools.partial(_compare, row, zero_point=0) for row in _FRAMES}
