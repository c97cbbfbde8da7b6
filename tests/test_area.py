"""`area_resize` against the oracle."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from geometries import DTYPES, area, check_case, random_array, random_case

import jaxpool


@pytest.mark.parametrize("seed", range(80))
def test_random_sizes(seed):
    case, rng = random_case(seed, 20_000), random.Random(seed)
    axes = case.arguments["axes"]
    sizes = [rng.randint(1, rng.choice([3, case.shape[a], 2 * case.shape[a]])) for a in axes]
    implementation = "xla" if seed % 5 == 0 else "ffi"
    check_case(area(case.shape, axes, *sizes), DTYPES[seed % 4], implementation, seed % 3 == 0)


@pytest.mark.parametrize(
    "case",
    [
        area((70_001,), [0], 50_000),  # i * size exceeds 32 bits
        area((100_000, 3), [0], 7),
        area((2, 3), [1], 1000),
        area((512, 300, 3), [0, 1], 224, 224),
    ],
    ids=str,
)
def test_corner(case, implementation):
    check_case(case, implementation=implementation, poison=True)


def test_overlaps_are_the_weights(implementation):
    y = jaxpool.area_resize(jnp.array([0.0, 3, 9]), 2, axes=0, implementation=implementation)
    np.testing.assert_allclose(y, [1, 7], rtol=1e-6)


def test_mean_is_kept(implementation):
    x = random_array((37, 50, 2)) + 3
    y = jaxpool.area_resize(x, (11, 73), implementation=implementation)
    np.testing.assert_allclose(np.mean(y, (0, 1)), x.mean((0, 1)), rtol=1e-5)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_white_stays_white(dtype, implementation):
    frame = np.full((270, 480, 3), 255, dtype)
    assert (jaxpool.area_resize(frame, (56, 56), implementation=implementation) == 255).all()
