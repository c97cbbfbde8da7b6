"""8-bit inputs: `quantized_avg_pool`, and the functions that read them without a float copy."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import (
    Case,
    adaptive,
    area,
    fixed,
    random_bordered_case,
    random_bytes,
    random_case,
    random_fixed_case,
)
from meshes import random_sharding
from oracle import assert_pooled, quantized

import jaxpool

BYTES = ("uint8", "int8")


def check_quantized(case, q, zero_point, ties, implementation, place=lambda q: q):
    arguments = case.without("divisor_override", "pad_mode")
    options = {"zero_point": zero_point, "ties": ties, "implementation": implementation}
    y = jax.jit(functools.partial(jaxpool.quantized_avg_pool, **arguments, **options))(place(q))
    np.testing.assert_array_equal(y, quantized(q, zero_point, ties, **arguments), strict=True)


def random_rounding(rng, dtype):
    zero_point = rng.choice([0, rng.randint(np.iinfo(dtype).min, np.iinfo(dtype).max)])
    return zero_point, rng.choice(["even", "away"])


@pytest.mark.parametrize("seed", range(120))
def test_random_quantized_pooling(seed):
    case, dtype = random_fixed_case(seed), BYTES[seed % 2]
    rounding = random_rounding(random.Random(seed), dtype)
    check_quantized(case, random_bytes(case.shape, dtype), *rounding, "ffi" if seed % 3 else "xla")


@pytest.mark.parametrize("seed", range(60))
def test_random_means(seed):
    case = [random_case, random_bordered_case][seed % 3 == 0](seed)
    case = Case(case.shape, case.arguments | {"by_area": "output_shape" in case.arguments})
    q = random_bytes(case.shape, BYTES[seed % 2])
    y = case.function("ffi" if seed % 5 else "xla")(q)
    assert y.dtype == "float32"
    assert_pooled(y, case.oracle.forward, q)


@pytest.mark.parametrize("seed", range(40))
def test_on_a_random_mesh(seed):
    rng, dtype = random.Random(seed), BYTES[seed % 2]
    case, sharding = random_sharding(rng)
    q, implementation = random_bytes(case.shape, dtype), rng.choice([None, None, "xla"])
    place = functools.partial(jax.device_put, device=sharding)
    with jax.set_mesh(sharding.mesh):
        assert_pooled(jax.jit(case.function(implementation))(place(q)), case.oracle.forward, q)
        if "window_shape" in case.arguments:
            case = Case(case.shape, case.arguments | {"count_include_pad": True})
            check_quantized(case, q, *random_rounding(rng, dtype), implementation, place)


@pytest.mark.parametrize("ties", ["even", "away"])
@pytest.mark.parametrize("dtype, zero_point", [("uint8", 0), ("uint8", 255), ("int8", 127)])
@pytest.mark.parametrize("window", [2, 6, 8190, 8191, 8192, 8194, 65_794])
def test_ties_and_their_nearest_neighbours(window, dtype, zero_point, ties, implementation):
    low = np.iinfo(dtype).min + np.array([0, 1, 126, 127, 128, 253, 254])
    raised = np.arange(window)[:, None, None] < window // 2 + np.array([-1, 0, 1])[:, None]
    q = (low + raised).astype(dtype)
    check_quantized(fixed(q.shape, [0], window), q, zero_point, ties, implementation)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 16, 70])
@pytest.mark.parametrize("width", [17, 40, 131])
def test_halved_images(width, channels):
    rng = random.Random(width * channels)
    for dtype in BYTES:
        case = fixed((2, 12, width, channels), [1, 2], 2, 2)
        q = random_bytes(case.shape, dtype)
        check_quantized(case, q, *random_rounding(rng, dtype), "ffi")
        np.testing.assert_array_equal(case.function("ffi")(q), case.oracle.forward(q))


@pytest.mark.parametrize("raised, mean", [(-1, 254), (0, 254), (1, 255)])
def test_sums_beyond_32_bits(raised, mean, implementation):
    q = np.full(4200 * 4200, 254, np.uint8)
    q[: q.size // 2 + raised] += 1
    y = jaxpool.quantized_avg_pool(
        q.reshape(4200, 4200, 1), (4200, 4200), implementation=implementation
    )
    assert y.item() == mean


@pytest.mark.cpu
@pytest.mark.parametrize(
    "pool",
    [
        fixed((64, 64, 3), [0, 1], 2, 2).function(),
        fixed((64, 64, 3), [0, 1], 3, 1, 1, pad_mode="reflect").function(),
        adaptive((64, 64, 3), [0, 1], 7, 7).function(),
        area((64, 64, 3), [0, 1], 7, 7).function(),
        functools.partial(jaxpool.quantized_avg_pool, window_shape=(3, 3), padding=1, zero_point=9),
    ],
)
@pytest.mark.parametrize("dtype", BYTES)
def test_no_float_copy(pool, dtype):
    compiled = jax.jit(jax.vmap(pool)).lower(jnp.ones((2, 64, 64, 3), dtype)).compile()
    assert " custom-call(" in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


def test_gradient_with_respect_to_something_else(implementation):
    def loss(scale, q):
        means = jaxpool.avg_pool(q, (2,), implementation=implementation)
        rounded = jaxpool.quantized_avg_pool(q, (2,), implementation=implementation)
        return scale * (means + rounded).sum()

    q = jnp.array([[2], [5]], "uint8")
    assert jax.grad(loss, (0, 1), allow_int=True)(1.0, q)[0] == 3.5 + 4
    assert jax.jvp(loss, (1.0, q), (1.0, np.zeros(q.shape, jax.dtypes.float0)))[1] == 3.5 + 4


def test_strict_promotion_settings(implementation):
    q = np.full((5, 5, 2), 7, np.int8)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        options = {"zero_point": 3, "implementation": implementation}
        assert (jaxpool.quantized_avg_pool(q, (3, 3), 2, 1, False, **options) == np.int8(7)).all()
        assert (jaxpool.area_resize(q, (2, 7), implementation=implementation) == 7).all()


@pytest.mark.parametrize(
    "dtype, arguments, error, message",
    [
        ("float32", {}, TypeError, "inputs.dtype='float32' must be int8 or uint8"),
        ("int32", {}, TypeError, "inputs.dtype='int32' must be int8 or uint8"),
        ("uint8", {"zero_point": -1}, ValueError, "zero_point=-1 is outside the range of uint8"),
        ("int8", {"zero_point": 128}, ValueError, "zero_point=128 is outside the range of int8"),
        ("int8", {"zero_point": 0.5}, TypeError, "zero_point=0.5 has 0.5 where an integer"),
        ("int8", {"ties": "up"}, ValueError, "ties='up' must be one of 'even', 'away'"),
    ],
)
def test_refusal(dtype, arguments, error, message):
    with pytest.raises(error, match=message):
        jaxpool.quantized_avg_pool(np.ones((4, 1), dtype), (2,), **arguments)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("window", [3, 7, 125, 127])
def test_odd_divisors_round_every_sum(window, dtype):
    # Whole vectors of channels are summed and divided in 16-bit integers.
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    totals = np.arange(255 * window + 1)
    q = (least + (totals + np.arange(window)[:, None]) // window).astype(dtype)
    for zero_point in least, 0, most:
        check_quantized(fixed(q.shape, [0], window), q, int(zero_point), "even", "ffi")


@pytest.mark.parametrize("dtype", BYTES)
def test_odd_divisors_of_cells_far_from_the_zero_point(dtype):
    case = fixed((9, 9, 64), [0, 1], 5, 2, 2)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for cell, zero_point in (least, most), (most, least):
        check_quantized(case, np.full(case.shape, cell, dtype), zero_point, "away", "ffi")
