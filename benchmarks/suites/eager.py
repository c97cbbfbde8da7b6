"""Calls without `jit`, as notebooks make them, against Flax's."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxpool
from benchmarks.harness import timing

Pool = Callable[[jax.Array], Any]


def _race(shape: tuple[int, ...], ours: Pool, flax: Pool) -> dict[str, float]:
    x = jax.random.normal(jax.random.key(0), shape)
    forms = {"jaxpool": ours, "Flax": flax}
    return timing.compare({name: timing.jax_contender(f, x) for name, f in forms.items()})


def cases() -> timing.Cases:
    tiny, image = (1, 28, 28, 6), (256, 256, 3)
    mask = jax.random.bernoulli(jax.random.key(1), 0.9, (28, 28, 1))

    def flax_masked(x: jax.Array) -> jax.Array:
        return nn.avg_pool(x * mask, (4, 4)) / nn.avg_pool(mask.astype(x.dtype), (4, 4))

    forms: dict[str, tuple[tuple[int, ...], Pool, Pool]] = {
        "2x2 window": (
            tiny,
            lambda x: jaxpool.avg_pool(x, (2, 2), (2, 2)),
            lambda x: nn.avg_pool(x, (2, 2), (2, 2)),
        ),
        "`jaxpool.torch`, 2x2 window": (
            tiny,
            lambda x: jaxpool.torch.avg_pool3d(x, (2, 2, 1)),
            lambda x: nn.avg_pool(x, (2, 2), (2, 2)),
        ),
        "`jaxpool.onnx`, 2x2 window": (
            tiny,
            lambda x: jaxpool.onnx.average_pool(x, kernel_shape=(2, 1), strides=(2, 1)),
            lambda x: nn.avg_pool(x, (1, 2), (1, 2)),
        ),
        "adaptive, to 7x7": (
            tiny,
            lambda x: jaxpool.adaptive_avg_pool(x, (7, 7)),
            lambda x: nn.avg_pool(x, (4, 4), (4, 4)),
        ),
        "masked, 4x4 window": (
            tiny,
            lambda x: jaxpool.masked_avg_pool(x, mask, (4, 4)),
            flax_masked,
        ),
        '`pad_mode="reflect"`, 3x3 window': (
            image,
            lambda x: jaxpool.avg_pool(x, (3, 3), padding=1, pad_mode="reflect"),
            lambda x: nn.avg_pool(jnp.pad(x, [(1, 1), (1, 1), (0, 0)], "reflect"), (3, 3)),
        ),
    }
    return {
        f"{'x'.join(map(str, form[0]))}, {title}": functools.partial(_race, *form)
        for title, form in forms.items()
    }
