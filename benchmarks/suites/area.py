"""`area_resize` of photographs, against OpenCV and a matrix for each axis."""

import functools

import cv2
import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.harness import timing
from benchmarks.harness.workloads import Sizes, dimensions

_CASES = [
    ((512, 512, 3), (224, 224)),
    ((1080, 1920, 3), (224, 224)),
    ((1080, 1920, 3), (720, 1280)),
    ((1080, 1920, 3), (540, 960)),
    ((3000, 4000, 3), (384, 512)),
    ((1080, 1920, 1), (480, 854)),
]


def _overlaps(n: int, m: int) -> np.ndarray:
    edges, cells = np.arange(m + 1)[:, None] * n / m, np.arange(n)
    lengths = np.minimum(edges[1:], cells + 1) - np.maximum(edges[:-1], cells)
    return (lengths.clip(min=0) * m / n).astype(np.float32)


def _compare(shape: Sizes, size: Sizes, dtype: str, backward: bool) -> dict[str, float]:
    down, across = (jnp.asarray(_overlaps(n, m)) for n, m in zip(shape, size, strict=False))

    def matrices(x: jax.Array) -> jax.Array:
        return jnp.einsum("ywc,xw->yxc", jnp.einsum("hwc,yh->ywc", x * 1.0, down), across)

    pools = {"jaxpool": functools.partial(jaxpool.area_resize, output_shape=size)}
    image = np.random.default_rng(0).integers(256, size=(*size, shape[2]) if backward else shape)
    image = image.astype(dtype)
    found = {}
    for name, pool in (pools | {"matrices": matrices}).items():
        if backward:
            pool = jax.linear_transpose(pool, jax.ShapeDtypeStruct(shape, dtype))
        found[name] = timing.jax_contender(jax.jit(pool), jnp.asarray(image))
    if not backward:
        resize = functools.partial(cv2.resize, image, size[::-1], interpolation=cv2.INTER_AREA)
        found["OpenCV"] = timing.Contender(resize)
    return timing.compare(found, dtype=dtype)


def cases() -> timing.Cases:
    return {
        f"{dimensions(shape)} to {dimensions(size)}, {kind}": functools.partial(
            _compare, shape, size, kind.split()[0], backward="backward" in kind
        )
        for shape, size in _CASES
        for kind in ("uint8", "float32", "float32 backward")
    }
