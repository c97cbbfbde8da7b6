"""Border modes: against plain JAX and SciPy, and against jaxpool's own zero padding."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from scipy.ndimage import uniform_filter

from benchmarks.harness import timing
from benchmarks.harness.workloads import Row, centred
from benchmarks.peers import jax_peers
from benchmarks.suites import rows

_MODES = ("edge", "reflect", "symmetric", "wrap")
_SERIES = centred(16, (720,), 321, 25)
_IMAGES = centred(8, (256, 256), 3, 11)
_GRID = centred(4, (360, 720), 1, 5)
_COSTED = [
    _SERIES,
    _IMAGES,
    _GRID,
    centred(16, (56, 56), 64, 3),
    centred(16, (56, 56), 64, 3, channels_last=False),
    centred(8, (112, 112), 64, 3, stride=2),
    centred(2, (48, 48, 48), 8, 3),
    # Each border is a quarter of its axis.
    centred(16, (400,), 321, 201),
    centred(16, (256, 256), 1, 129),
    centred(8, (32, 32), 128, 17),
]


def _against_peers(row: Row, mode: str) -> dict[str, float]:
    def padded(pool: jax_peers.Pool, x: jax.Array) -> jax.Array:
        return pool(jnp.pad(x, [(0, 0), *((p, p) for p in row.pads), (0, 0)], mode))

    size = tuple(n + 2 * p for n, p in zip(row.size, row.pads, strict=True))
    forms = jax_peers.forms(dataclasses.replace(row, size=size, padding=()))
    pools = {"jaxpool": functools.partial(row.pool(), pad_mode=mode)}
    pools |= {name: functools.partial(padded, pool) for name, pool in forms.items()}
    x = rows.random_operand(row)
    found = {name: timing.jax_contender(jax.jit(pool), x) for name, pool in pools.items()}
    scipy_mode = {"edge": "nearest", "reflect": "mirror", "wrap": "wrap"}[mode]
    scipy = functools.partial(uniform_filter, jax.device_get(x), row.window, mode=scipy_mode)
    found["SciPy"] = timing.Contender(functools.partial(scipy, axes=row.axes))
    seconds = timing.compare(found, peers=forms)
    best = min(seconds.keys() & forms, key=seconds.__getitem__)
    return {name: seconds[name] for name in ("jaxpool", best, "SciPy")}


def _against_zeros(row: Row) -> dict[str, float]:
    operand = rows.random_operand(row)

    def contender(**options: str) -> timing.Contender:
        pool = jax_peers.in_direction(row, functools.partial(row.pool(), **options))
        return timing.jax_contender(pool, operand)

    found = {}
    for mode in "constant", *_MODES:
        expected = contender(pad_mode=mode, implementation="xla").run()
        checked = timing.correct_only({"jaxpool": contender(pad_mode=mode)}, expected)
        found["zeros" if mode == "constant" else mode] = checked["jaxpool"]
    return timing.race(found)


def cases() -> timing.Cases:
    return {
        f'`"{mode}"`, {row.name}': functools.partial(_against_peers, row, mode)
        for row, mode in ((_SERIES, "edge"), (_IMAGES, "reflect"), (_GRID, "wrap"))
    }


def cost_cases() -> timing.Cases:
    return {
        f"{row.name}, {'backward' if backward else 'forward'}": functools.partial(
            _against_zeros, dataclasses.replace(row, backward=backward)
        )
        for row in _COSTED
        for backward in (False, True)
    }
