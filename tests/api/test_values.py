"""Both implementations against the oracle, and against values worked out for known faults."""

import json
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import DTYPES, adaptive, check_case, fixed, random_array, random_case, value_and_vjp

import jaxpool

CASES = json.loads((pathlib.Path(__file__).parents[1] / "data/cases.json").read_text())


@pytest.mark.parametrize("seed", range(300))
def test_random_geometry(seed):
    check_case(random_case(seed), DTYPES[seed % 4], "ffi", poison=seed % 3 == 0)


@pytest.mark.parametrize("seed", range(1000, 1120))
def test_random_geometry_in_xla(seed):
    check_case(random_case(seed, 50_000), DTYPES[seed % 4], "xla", poison=seed % 3 == 0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_known_fault(case, implementation):
    x = np.array(case["inputs"], float).astype(jnp.dtype(case["dtype"]))

    def pool(x):
        return getattr(jaxpool, case["function"])(
            x, **case["arguments"], implementation=implementation
        )

    expected = np.array(case["expected"], float)
    np.testing.assert_allclose(np.asarray(jax.jit(pool)(x), float), expected, rtol=1e-6)
    if "gradient_of_sum" in case:
        gradient = jax.grad(lambda x: pool(x).sum())(x)
        np.testing.assert_allclose(gradient, case["gradient_of_sum"], rtol=1e-6)


@pytest.mark.parametrize(
    "case",
    [
        fixed((40, 34, 31), [1, 2], 4, 3, (1, -3), ceil_mode=True),  # overhangs cropped cells
        fixed((2, 5), [1], 2, 1, (9, 9)),  # windows wholly in the padding
        fixed((2, 5), [1], 2, 1, (9, -7)),  # no cell is left
        fixed((3, 2), [1], 3, 2, ceil_mode=True),  # only the added window fits
        fixed((3, 2), [1], 5, 1, (6, 6), dilation=3),  # windows step over all cells
        fixed((3, 7), [], 1, divisor_override=4),
        fixed((2, 3) * 4, [0, 2, 3, 5, 7], 2),
        fixed((2, 3000), [1], 700, 1, (350, 349), count_include_pad=False),
        fixed((1, 60_000), [1], 20_000, 1000),
        adaptive((70_001,), [0], 50_000),  # i * size exceeds 32 bits
        adaptive((2, 3), [1], 1000),
    ],
    ids=str,
)
def test_corner(case, implementation):
    check_case(case, implementation=implementation, poison=True)


@pytest.mark.parametrize("shape, axes", [((1, 5500, 5500, 2), (1, 2)), ((2, 30_000_000), (1,))])
def test_mean_of_30_million_cells(shape, axes, implementation):
    # A constant rounds the same way at each step, which is the worst case for a running sum.
    x = jnp.full(shape, 0.1, jnp.float32)
    mean = jaxpool.adaptive_avg_pool(x, 1, axes=axes, implementation=implementation)
    np.testing.assert_allclose(mean, np.float32(0.1), rtol=1e-5)


@pytest.mark.parametrize("channels", [1, 3, 40])
@pytest.mark.parametrize("stride", [1, 9000])
def test_long_windows_keep_small_terms(channels, stride, implementation):
    x = np.full((18_000, channels), 5e-8, np.float32)  # each vanishes when added to 1
    x[::9000] = 1
    y = jaxpool.avg_pool(x, (9000,), (stride,), divisor_override=1, implementation=implementation)
    np.testing.assert_allclose(y, 1 + 8999 * 5e-8, rtol=1e-5)


def test_vast_window_over_few_cells(implementation):
    def pool(x):
        return jaxpool.avg_pool(x, 2**30, 1, "SAME", False, axes=0, implementation=implementation)

    y, dx = value_and_vjp(pool, jnp.arange(10.0), jnp.ones(10))
    np.testing.assert_allclose(y, 4.5, rtol=1e-6)
    np.testing.assert_allclose(dx, 1, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("channels", [1, 64])
def test_every_half_precision_value_rounds_to_nearest_even(dtype, channels, implementation):
    values = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype))
    with np.errstate(invalid="ignore"):
        size = np.abs(values.astype(np.float64))
        values = np.where((size < 1e-37) | ((size > 1e38) & (size < np.inf)), values[0], values)
        # Neighbours make ties, and the shuffled partners everything else.
        partners = np.stack([np.roll(values, 1), np.random.default_rng(0).permutation(values)])
        pairs = np.stack(np.broadcast_arrays(values, partners)).reshape(2, -1, channels)
        expected = pairs.astype(np.float32).mean(0, keepdims=True)
    x = pairs.transpose(1, 0, 2)
    y = jaxpool.avg_pool(x, (2,), implementation=implementation).transpose(1, 0, 2)
    normal = ~(np.abs(expected) < 1e-37)
    np.testing.assert_array_equal(
        np.asarray(y, np.float32)[normal], expected.astype(values.dtype).astype(np.float32)[normal]
    )


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "uint32", "int64"])
def test_integers_promote_as_in_mean(dtype, x64):
    with jax.enable_x64(x64):
        x = np.array([[1], [0], [1], [1]], dtype)
        y = jaxpool.avg_pool(x, (4,))
        assert y.dtype == jnp.mean(x).dtype
        assert y.item() == 0.75


def test_complex_pools_its_parts(implementation):
    case = fixed((2, 9, 3), [1], 3, 2, 1)
    real, imaginary = random_array(case.shape), random_array(case.shape, seed=1)
    real[0, 0, 0] = np.inf
    pool = case.function(implementation)
    y = pool(jax.lax.complex(real, imaginary))
    assert y.dtype == jnp.complex64
    np.testing.assert_array_equal(y.real, pool(real))
    np.testing.assert_array_equal(y.imag, pool(imaginary))


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_float8_goes_through_float32(dtype):
    y = jaxpool.avg_pool(jnp.full((64, 1), 448, dtype), (64,))
    assert y.dtype == dtype
    assert y.item() == 448


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
def test_empty_batch_or_channels(shape, implementation):
    for case in fixed(shape, [1], 2), adaptive(shape, [1], 3):
        y, dx = value_and_vjp(
            case.function(implementation), jnp.ones(shape), jnp.ones(case.result_shape)
        )
        assert (y.shape, dx.shape) == (case.result_shape, shape)
