"""Border modes and masks, against plain JAX and SciPy."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.ndimage import uniform_filter

import jaxpool
from benchmarks import timing
from benchmarks.workloads import dimensions

Sums = Callable[[jax.Array, tuple[int, ...], str], jax.Array]


def _reduce_window(x: jax.Array, window: tuple[int, ...], padding: str) -> jax.Array:
    return lax.reduce_window(x, 0.0, lax.add, window, (1,) * x.ndim, padding)


def _reduce_window_per_axis(x: jax.Array, window: tuple[int, ...], padding: str) -> jax.Array:
    for axis, k in enumerate(window):
        if k > 1:
            x = _reduce_window(x, tuple(k if a == axis else 1 for a in range(x.ndim)), padding)
    return x


def _shifted_slices(x: jax.Array, window: tuple[int, ...], padding: str) -> jax.Array:
    for axis, k in enumerate(window):
        if padding == "SAME":
            x = jnp.pad(x, [(k // 2, k // 2) if a == axis else (0, 0) for a in range(x.ndim)])
        count = x.shape[axis] - k + 1
        taps = [lax.slice_in_dim(x, t, t + count, 1, axis) for t in range(k)]
        x = functools.reduce(lax.add, taps)
    return x


def _contenders(
    ours: Callable[..., jax.Array], plain: Callable[..., jax.Array], *operands: np.ndarray
) -> dict[str, timing.Contender]:
    forms: dict[str, Callable[..., jax.Array]] = {
        "jaxpool": ours,
        "reduce_window": functools.partial(plain, sums=_reduce_window),
        "reduce_window per axis": functools.partial(plain, sums=_reduce_window_per_axis),
        "shifted slices": functools.partial(plain, sums=_shifted_slices),
    }
    arrays = [jnp.asarray(operand) for operand in operands]
    return {name: timing.jax_contender(jax.jit(f), *arrays) for name, f in forms.items()}


def _borders(x: np.ndarray, window: tuple[int, ...], mode: str) -> timing.Cases:
    def plain(x: jax.Array, sums: Sums) -> jax.Array:
        padded = jnp.pad(x, [(k // 2, k // 2) for k in window], mode)
        return sums(padded, window, "VALID") / np.prod(window)

    ours = functools.partial(
        jaxpool.avg_pool,
        window_shape=window[1:-1],
        padding="SAME",
        pad_mode=mode,  # type: ignore[arg-type]
    )
    scipy_mode = {"edge": "nearest", "reflect": "mirror", "wrap": "wrap"}[mode]
    scipy = timing.Contender(lambda: uniform_filter(x, window, mode=scipy_mode))
    title = f'`pad_mode="{mode}"`, {dimensions(x.shape)}, window {max(window)}'
    return {title: lambda: timing.compare(_contenders(ours, plain, x) | {"SciPy": scipy})}


def _masked(x: np.ndarray, mask: np.ndarray, window: tuple[int, ...]) -> timing.Cases:
    def plain(x: jax.Array, mask: jax.Array, sums: Sums) -> jax.Array:
        count = sums(mask.astype(x.dtype), window, "SAME")
        return sums(jnp.where(mask, x, 0), window, "SAME") / jnp.maximum(count, 1)

    def scipy() -> np.ndarray:
        share = uniform_filter(mask.astype(x.dtype), window, mode="constant")
        total = uniform_filter(np.where(mask, x, 0), window, mode="constant")
        return total / np.maximum(share, np.float32(1 / np.prod(window)))

    ours = functools.partial(
        jaxpool.masked_avg_pool, window_shape=window[1:-1], padding="SAME", fill_value=0
    )
    title = f"`masked_avg_pool`, {dimensions(x.shape)}, window {max(window)}"
    peer = {"SciPy": timing.Contender(scipy)}
    return {title: lambda: timing.compare(_contenders(ours, plain, x, mask) | peer)}


def cases() -> timing.Cases:
    rng = np.random.default_rng(0)
    series = rng.standard_normal((16, 720, 321), np.float32)
    images = rng.standard_normal((8, 256, 256, 3), np.float32)
    grid = rng.standard_normal((4, 360, 720, 1), np.float32)
    return {
        **_borders(series, (1, 25, 1), "edge"),
        **_borders(images, (1, 11, 11, 1), "reflect"),
        **_borders(grid, (1, 5, 5, 1), "wrap"),
        **_masked(series, rng.random((16, 720, 1)) < 0.8, (1, 9, 1)),
        **_masked(grid, rng.random(grid.shape) < 0.8, (1, 9, 9, 1)),
    }
