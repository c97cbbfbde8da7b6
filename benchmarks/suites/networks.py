"""Whole convolutional networks, in which jaxpool takes the place of Flax's pooling."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.harness import timing, workloads

AvgPool = Callable[..., jax.Array]

_ROUNDS = 21  # many rows are near a tie, which fewer could not tell from a loss
# The arguments of each block's pool. Without one, its convolution has a stride of 2.
_POOLS = {
    "2x2": ((2, 2), (2, 2), "VALID"),
    "3x3": ((3, 3), (1, 1), "SAME"),
    "3x3 at stride 2": ((3, 3), (2, 2), "SAME"),
    "global": None,
}
# The input's shape, and each block's channels.
_BODIES = [
    ((128, 32, 32, 3), (32,)),
    ((64, 28, 28, 1), (32, 64)),
    ((16, 64, 64, 3), (8, 16, 16)),
    ((4, 56, 56, 64), (64,)),
    ((8, 32, 32, 3), (32, 64, 128, 256)),
]


class Network(nn.Module):
    """Blocks of a convolution, a ReLU and a pool, and then a dense layer."""

    widths: tuple[int, ...]
    kind: str
    avg_pool: AvgPool
    dtype: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        arguments = _POOLS[self.kind]
        for i, width in enumerate(self.widths):
            stride = 2 if i and not arguments else 1
            x = nn.relu(nn.Conv(width, (3, 3), stride, dtype=self.dtype)(x))
            x = self.avg_pool(x, *arguments) if arguments else x
        x = x if arguments else self.avg_pool(x, x.shape[1:3])
        return nn.Dense(10, dtype=self.dtype)(x.reshape(len(x), -1))


@dataclasses.dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    widths: tuple[int, ...]
    kind: str
    dtype: str
    training: bool

    @property
    def title(self) -> str:
        body = f"{workloads.dimensions(self.shape)} to {', '.join(map(str, self.widths))}"
        return f"{body}; {self.kind}; {self.dtype} {'training' if self.training else 'inference'}"

    def contender(self, avg_pool: AvgPool) -> timing.Contender:
        network = Network(self.widths, self.kind, avg_pool, self.dtype)
        numbers = np.random.default_rng(0)

        def draw(shape: tuple[int, ...], dtype: Any, spread: float = 1) -> jax.Array:
            return jnp.asarray(numbers.normal(0, spread, shape).astype(jnp.dtype(dtype)))

        x = draw(self.shape, self.dtype)
        parameters = jax.tree.map(
            lambda p: draw(p.shape, p.dtype, (p.shape[-1] / p.size) ** 0.5),
            jax.eval_shape(network.init, jax.random.key(0), x),
        )

        def loss(parameters: Any, x: jax.Array) -> jax.Array:
            logits: Any = network.apply(parameters, x)
            return jnp.square(logits.astype("float32")).mean()

        f = jax.grad(loss) if self.training else network.apply
        return timing.jax_contender(jax.jit(f), parameters, x)


def compare(case: Case) -> dict[str, float]:
    def in_float32(x: jax.Array, *arguments: Any) -> jax.Array:
        return nn.avg_pool(x.astype("float32"), *arguments).astype(x.dtype)

    found = {"jaxpool": case.contender(jaxpool.avg_pool), "flax": case.contender(nn.avg_pool)}
    # Flax sums in half precision, and is timed however far off that leaves it.
    reference = case.contender(in_float32)
    timing.correct_only({"jaxpool": found["jaxpool"]}, reference.read(reference.run()), case.dtype)
    found["flax"].run()
    return timing.race(found, rounds=_ROUNDS)


def cases() -> timing.Cases:
    options = itertools.product(_BODIES, _POOLS, ("float32", "bfloat16"), (False, True))
    found = [Case(*body, kind, dtype, training) for body, kind, dtype, training in options]
    return {case.title: functools.partial(compare, case) for case in found}
