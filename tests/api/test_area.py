"""`area_resize` against the oracle."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import DTYPES, area, check_case, random_array, random_case, value_and_vjp
from oracle import assert_pooled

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


CONSTANTS = np.array([255, 254, 129, 77, 3], np.uint8)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "shape, sizes",
    [
        ((601, 803), (600, 799)),
        ((333, 517), (1000, 520)),
        ((1001, 1003), (1, 1)),
        ((903, 1505), (3, 5)),
        ((21, 35), (3, 5)),
        ((70_001, 3), (70_000, 2)),
        ((2, 210_003), (2, 3)),
        ((53, 59, 61), (52, 58, 60)),
    ],
    ids=str,
)
def test_constant_8_bit_image_stays_exact(shape, sizes, dtype, implementation):
    image = np.broadcast_to(CONSTANTS, (*shape, 5)).astype(dtype)
    assert (jaxpool.area_resize(image, sizes, implementation=implementation) == CONSTANTS).all()
    axes, planes = range(1, len(shape) + 1), np.moveaxis(image, -1, 0)
    y = jaxpool.area_resize(planes, sizes, axes=axes, implementation=implementation)
    assert (np.moveaxis(y, 0, -1) == CONSTANTS).all()


def test_constant_stays_exact_on_many_channels(implementation):
    image = np.broadcast_to(np.arange(224, 256, dtype=np.uint8), (301, 307, 32))
    y = jaxpool.area_resize(image, (300, 305), implementation=implementation)
    assert (y == image[0, 0]).all()


@pytest.mark.parametrize(
    "dtype, scale", [("float32", 1e35), ("float32", 1e-30), ("bfloat16", 1e36), ("float64", 1e306)]
)
@pytest.mark.parametrize(
    "case", [area((301, 403, 2), [0, 1], 300, 499), area((70_001,), [0], 50_000)], ids=str
)
def test_overflows_only_where_a_plain_sum_would(case, dtype, scale, implementation):
    x, g = (
        ((random_array(shape, "float64") + 2) * scale).astype(jnp.dtype(dtype))
        for shape in (case.shape, case.result_shape)
    )
    with jax.enable_x64(dtype == "float64"):
        y, dx = value_and_vjp(case.function(implementation), x, g)
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.cpu
def test_constant_images_on_seven_devices(run_python):
    printed = run_python("""
        import jax, jaxpool, numpy as np
        jax.config.update("jax_num_cpu_devices", 7)
        levels = np.arange(256, dtype="u1")
        with jax.set_mesh(jax.make_mesh((7,), ("d",))):
            image = jax.device_put(np.tile(levels, (21, 1)), jax.P("d"))
            print((np.asarray(jaxpool.area_resize(image, 1, axes=0)) == levels).all())
    """)
    assert printed == "True\n"
