"""A pooling after an elementwise producer. XLA fuses that into plain JAX, but not into a call."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from benchmarks.harness import timing, workloads
from benchmarks.harness.workloads import Row
from benchmarks.peers import jax_peers
from benchmarks.suites import rows

_WORKLOADS = ("densenet-transition", "stem-downsample", "poolformer-mixer", "resnet-head")
_LOWERING = '`implementation="xla"`'
_FINAL_ROUNDS = 21


def _contender(row: Row, x: jax.Array, pool: jax_peers.Pool, training: bool) -> timing.Contender:
    def forward(x: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
        return pool(jax.nn.relu(x * scale + shift))

    per_channel = row.shape_with([1] * len(row.size), 1, row.channels)
    operands = x, jnp.full(per_channel, 2.0, x.dtype), jnp.full(per_channel, 0.5, x.dtype)
    if not training:
        return timing.jax_contender(jax.jit(forward), *operands)
    step = jax.jit(jax.grad(lambda *a: jnp.square(forward(*a)).sum(), argnums=(0, 1, 2)))
    # The parameters' gradients are far larger than the input's, and would hide an error in it.
    return timing.Contender(functools.partial(step, *operands), lambda gradients: gradients[0])


def compare(row: Row, training: bool) -> dict[str, float]:
    """jaxpool, its fastest JAX peer, and its own XLA lowering."""
    forms = jax_peers.forms(row)
    lowering = functools.partial(row.pool(), implementation="xla")
    pools: dict[str, Callable[..., jax.Array]] = {
        "jaxpool": row.pool(),
        **forms,
        _LOWERING: lowering,
    }
    x = rows.random_operand(row)
    found = {name: _contender(row, x, pool, training) for name, pool in pools.items()}
    seconds = timing.compare(found, peers=forms)
    best = min(seconds.keys() & forms, key=seconds.__getitem__)
    # Several forms compile to the same program. The least of their times is too low by chance, and
    # in the heat each also inherits the cache from a different neighbour.
    final = timing.race({name: found[name] for name in ("jaxpool", best)}, rounds=_FINAL_ROUNDS)
    return final | {_LOWERING: seconds[_LOWERING]}


def cases() -> timing.Cases:
    found: timing.Cases = {}
    for row in workloads.listed_rows("float32"):
        if row.name in _WORKLOADS and not row.backward:
            title = f"{row.name}, channels {'last' if row.channels_last else 'first'}"
            found[f"{title}, forward"] = functools.partial(compare, row, training=False)
            found[f"{title}, training step"] = functools.partial(compare, row, training=True)
    return found
