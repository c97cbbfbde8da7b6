"""Masks and weights, against the same quotient of two poolings in plain JAX."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.harness import timing
from benchmarks.harness.workloads import Row, centred
from benchmarks.peers import jax_peers
from benchmarks.suites import rows

Weighted = Callable[[jax.Array, jax.Array], jax.Array]

_GRID = centred(4, (360, 720), 1, 9)
_TOKENS = Row("32x512x768, token mean", 32, (512,), 768, (512,), (512,))
# A row, the shape of its weights, and whether they are a mask.
_CASES = [
    (centred(16, (720,), 321, 9), (16, 720, 1), True),
    (_GRID, _GRID.shape, True),
    (centred(8, (128, 128), 32, 3), (8, 128, 128, 1), True),
    (centred(8, (256, 256), 3, 11), (8, 256, 256, 1), False),
    (_GRID, (1, 360, 1, 1), False),
    (Row("8x720x1440x1, 4x4 blocks", 8, (720, 1440), 1, (4, 4), (4, 4)), (1, 720, 1440, 1), False),
    (_TOKENS, (32, 512, 1), True),
]


def _forms(row: Row, shape: tuple[int, ...]) -> dict[str, Weighted]:
    """They only multiply, so unlike jaxpool they would let a NaN of weight 0 through."""
    if row.window == row.size:
        return {
            "`(h * m).sum(1) / m.sum(1)`": lambda h, m: (h * m).sum(1) / m.sum(1),
            "einsum": lambda h, m: jnp.einsum("btc,btk->bc", h, m.astype(h.dtype)) / m.sum(1),
        }
    of_weights = dataclasses.replace(row, batch=shape[0], channels=shape[-1])

    def quotient(name: str, x: jax.Array, w: jax.Array) -> jax.Array:
        total = jax_peers.forms(of_weights)[name](jnp.broadcast_to(w, of_weights.shape) * 1.0)
        return jax_peers.forms(row)[name](x * w) / total

    return {name: functools.partial(quotient, name) for name in jax_peers.forms(row)}


def _compare(row: Row, shape: tuple[int, ...], is_mask: bool) -> dict[str, float]:
    numbers = np.random.default_rng(0).random(shape, np.float32)
    w = jnp.asarray(numbers < 0.95 if is_mask else numbers)
    ours = functools.partial(
        jaxpool.masked_avg_pool if is_mask else jaxpool.weighted_avg_pool,
        window_shape=row.window,
        strides=row.strides,
        padding=row.pads,
    )

    def backward(pool: Weighted, g: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
        y, vjp = jax.vjp(lambda x: pool(x, w), x)
        return vjp(g.reshape(y.shape))[0]

    x = rows.random_operand(dataclasses.replace(row, backward=False))
    forms = _forms(row, shape)
    found = {
        name: timing.jax_contender(
            jax.jit(functools.partial(backward, pool) if row.backward else pool),
            *([rows.random_operand(row)] if row.backward else []),
            x,
            w,
        )
        for name, pool in ({"jaxpool": ours} | forms).items()
    }
    return timing.compare(found, peers=forms)


def cases() -> timing.Cases:
    found: timing.Cases = {}
    for row, shape, is_mask in _CASES:
        title = f"{row.name}, {math.prod(shape):,} {'flags' if is_mask else 'weights'}"
        for backward in False, True:
            found[f"{title}, {'backward' if backward else 'forward'}"] = functools.partial(
                _compare, dataclasses.replace(row, backward=backward), shape, is_mask
            )
    return found
