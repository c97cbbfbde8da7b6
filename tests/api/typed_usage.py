"""User code that mypy must accept. `make lint` checks it, and nothing runs it."""

import jax
import numpy as np

import jaxpool


def smooth(x: jax.typing.ArrayLike, mode: str, implementation: str | None) -> jax.Array:
    return jaxpool.avg_pool(x, (3, 3), padding="SAME", pad_mode=mode, implementation=implementation)


def others(x: np.ndarray, weights: jax.typing.ArrayLike, padding: str) -> list[jax.Array]:
    return [
        jaxpool.weighted_avg_pool(x, weights, [2, 2], padding=padding, fill_value=0),
        jaxpool.masked_avg_pool(x, [True, False], 2, axes=0, padding=[(1, 0)]),
        jaxpool.adaptive_avg_pool(x, (None, 7)),
        jaxpool.area_resize(weights, x.shape),
        jaxpool.torch.avg_pool2d(weights, 2),
        jaxpool.onnx.average_pool(weights, kernel_shape=[2, 2], auto_pad=padding),
    ]
