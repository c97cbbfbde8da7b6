"""Gaussian windows, against the fastest other filter and against jaxpool's box of the same size."""

import dataclasses
import functools

import cv2
import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.harness import timing
from benchmarks.harness.workloads import Row, centred, dimensions
from benchmarks.peers import filters, jax_peers

_FRAME = (1080, 1920)
_IN_EVERY_DTYPE = [centred(1, _FRAME, 3, 5), centred(8, (256, 256), 3, 11)]
_IN_HALF_TOO = [centred(8, (56, 56), 64, 3, 2), centred(8, (56, 56), 64, 3, 2, channels_last=False)]
_IN_FLOAT32 = [
    centred(1, _FRAME, 1, 3),
    centred(1, _FRAME, 1, 25),
    centred(1, (512, 512), 3, 61),
    centred(8, (256, 256), 3, 11, channels_last=False),
    centred(1, _FRAME, 3, 5, 2),
    centred(1, (96, 96, 96), 1, 7),
    centred(16, (100_000,), 1, 31),
    centred(16, (720,), 128, 9),
]


def _window(size: int) -> jaxpool.Window:
    return jaxpool.Window.gaussian(size / 6, size)


def _compare(row: Row) -> dict[str, float]:
    window = _window(row.window[0])
    taps = np.array(window) / sum(window)
    x = np.random.default_rng(0).integers(256, size=row.operand_shape).astype(jnp.dtype(row.dtype))

    def contender(pool: jax_peers.Pool) -> timing.Contender:
        return timing.jax_contender(jax_peers.in_direction(row, pool), jnp.asarray(x))

    ours = functools.partial(row.pool(), window_shape=window)
    peers = {name: contender(pool) for name, pool in filters.jax_forms(row, taps).items()}
    peers |= filters.libraries(row, taps, x)
    expected = contender(functools.partial(ours, implementation="xla")).run().astype("float32")
    precision = "bfloat16" if row.dtype == "bfloat16" else "float32"
    found = timing.correct_only({"jaxpool": contender(ours)} | peers, expected, precision)
    found["box"] = contender(row.pool())
    found["box"].run()
    return timing.race(found, peers=found.keys() & peers)


def cases() -> timing.Cases:
    rows = [*_IN_EVERY_DTYPE, *_IN_HALF_TOO, *_IN_FLOAT32]
    rows += [dataclasses.replace(r, dtype="bfloat16") for r in _IN_EVERY_DTYPE + _IN_HALF_TOO]
    rows += [dataclasses.replace(r, dtype="uint8") for r in _IN_EVERY_DTYPE]
    return {
        f"{row.name}, {row.dtype} {'backward' if backward else 'forward'}": functools.partial(
            _compare, dataclasses.replace(row, backward=backward)
        )
        for row in rows
        for backward in ((False,) if row.dtype == "uint8" else (False, True))
    }


def _eager(shape: tuple[int, ...], size: int, dtype: str) -> dict[str, float]:
    image = np.random.default_rng(0).integers(256, size=shape).astype(dtype)

    def blur(x: jax.Array) -> jax.Array:
        return jaxpool.avg_pool(x, _window(size), padding="SAME", axes=(0, 1), pad_mode="reflect")

    opencv = timing.Contender(functools.partial(cv2.GaussianBlur, image, (size, size), size / 6))
    found = {"jaxpool": timing.jax_contender(blur, jnp.asarray(image)), "OpenCV": opencv}
    # OpenCV rounds its taps to 8 bits for uint8, so it is timed however far off that leaves it.
    exact = cv2.GaussianBlur(image.astype(np.float32), (size, size), size / 6)
    timing.correct_only({"jaxpool": found["jaxpool"]}, jnp.asarray(exact))
    return timing.race(found)


def eager_cases() -> timing.Cases:
    return {
        f"{dimensions(shape)}, {size} taps, {dtype}": functools.partial(_eager, shape, size, dtype)
        for shape, size in [((512, 512, 3), 5), ((*_FRAME, 3), 5), ((*_FRAME, 3), 13), (_FRAME, 13)]
        for dtype in ("float32", "uint8")
    }
