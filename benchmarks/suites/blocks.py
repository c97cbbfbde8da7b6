"""Whole Flax blocks, forward plus backward. A custom call cannot fuse with its neighbours."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

import jaxpool
from benchmarks.harness import timing
from benchmarks.harness.workloads import dimensions


class Transition(nn.Module):
    """DenseNet's: normalise, ReLU, 1x1 convolution, 2x2 pooling."""

    pool: Callable[..., jax.Array]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(nn.BatchNorm(use_running_average=True)(x))
        return self.pool(nn.Dense(x.shape[-1] // 2, use_bias=False)(x), (2, 2), (2, 2))


class PoolFormer(nn.Module):
    pool: Callable[..., jax.Array]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.LayerNorm()(x)
        x = x + self.pool(y, (3, 3), (1, 1), "SAME", False) - y
        hidden = nn.gelu(nn.Dense(4 * x.shape[-1])(nn.LayerNorm()(x)))
        return x + nn.Dense(x.shape[-1])(hidden)


class SqueezeExcite(nn.Module):
    pool: Callable[..., jax.Array]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = nn.relu(nn.Dense(x.shape[-1] // 16)(self.pool(x)))
        return x * nn.sigmoid(nn.Dense(x.shape[-1])(hidden))


def _step(block: nn.Module, shape: tuple[int, ...]) -> timing.Contender:
    x = jax.random.normal(jax.random.key(0), shape)

    def loss(variables: Any, x: jax.Array) -> jax.Array:
        return jax.numpy.square(block.apply(variables, x)).sum()  # type: ignore[arg-type]

    step = jax.jit(jax.grad(loss, argnums=(0, 1)))
    return timing.jax_contender(step, block.init(jax.random.key(1), x), x)


def _compare(block: Any, shape: tuple[int, ...], ours: Any, theirs: Any) -> dict[str, float]:
    return timing.compare(
        {"jaxpool": _step(block(ours), shape), "XLA": _step(block(theirs), shape)}
    )


def cases() -> timing.Cases:
    squeeze = functools.partial(jaxpool.adaptive_avg_pool, output_shape=(1, 1))
    mean = functools.partial(jax.numpy.mean, axis=(1, 2), keepdims=True)
    blocks: list[tuple[Any, tuple[int, ...], Any, Any]] = [
        (Transition, (16, 56, 56, 256), jaxpool.avg_pool, nn.avg_pool),
        (PoolFormer, (16, 28, 28, 128), jaxpool.avg_pool, nn.avg_pool),
        (SqueezeExcite, (16, 28, 28, 512), squeeze, mean),
    ]
    return {
        f"{block.__name__}, {dimensions(shape)}": functools.partial(_compare, block, shape, *pools)
        for block, shape, *pools in blocks
    }
