"""Weights have no scale: no product, total or quotient may leave the range on the way."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import random_array, random_bordered_case, value_and_vjp
from jax.experimental import checkify
from oracle import assert_pooled

import jaxpool

SUMS = {"divisor_override": 1, "count_include_pad": True}
PAIRS = [([1e-10, 3e-10], 1e-30), ([0.1, 0.3], 3e38), ([1e10, 3e10], 1e30), ([1e38, 3e38], 0.25)]


@pytest.fixture
def pool(implementation):
    """Over pairs of cells."""
    options = {"window_shape": 2, "strides": 2, "axes": 0, "implementation": implementation}
    return functools.partial(jaxpool.weighted_avg_pool, **options)


@pytest.mark.parametrize("values, weight", PAIRS[:3])
def test_value_and_gradients_at_extreme_scales(pool, values, weight):
    x, w = jnp.array(values), jnp.full(2, weight)
    y, (dx, dw) = jax.value_and_grad(lambda x, w: pool(x, w)[0], (0, 1))(x, w)
    np.testing.assert_allclose([y, *dx], [np.mean(values), 0.5, 0.5], rtol=1e-6)
    slope = (values[1] - values[0]) / 4 / weight
    np.testing.assert_allclose(dw, [-slope, slope], rtol=1e-5, atol=1e-38)
    tangent = jax.jvp(lambda w: pool(x, w), (w,), (w * np.array([0, 1], "f"),))[1]
    np.testing.assert_allclose(tangent, slope * weight, rtol=1e-5)


def test_all_scales_side_by_side(pool):
    x, w = np.float32([v for v, _ in PAIRS]), np.float32([[w, w] for _, w in PAIRS])
    g = np.float32([1e20, 1e-20, 1e-30, 3e38])
    y, dx = value_and_vjp(lambda x: pool(x, w.ravel()), x.ravel(), g)
    np.testing.assert_allclose(y, x.mean(1, np.float64), rtol=1e-6)
    np.testing.assert_allclose(dx, np.repeat(g / 2, 2), rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_magnitudes_in_every_cell(seed):
    case, rng = random_bordered_case(seed, **SUMS), np.random.default_rng(seed)

    def numbers(shape, decades):
        return (10 ** rng.uniform(-decades, decades, shape)).astype(np.float32)

    shape = [rng.choice([1, size, size]) for size in case.shape]
    weights = numbers(shape, 37) * (rng.random(shape) < 0.8)
    x, g = numbers(case.shape, 30), numbers(case.result_shape, 30)
    w = np.broadcast_to(weights, case.shape).astype(np.float64)
    totals = np.where(case.oracle.forward(w) > 0, case.oracle.forward(w), np.inf)
    options = case.without(*SUMS) | {"implementation": "xla" if seed % 4 == 0 else "ffi"}
    pool = functools.partial(jaxpool.weighted_avg_pool, weights=weights, fill_value=0, **options)
    y, dx = jax.jit(functools.partial(value_and_vjp, pool))(x, g)
    assert_pooled(y, lambda x: case.oracle.forward(x * w) / totals, x)
    np.testing.assert_allclose(dx, w * case.oracle.backward(g / totals), rtol=1e-5, atol=2e-38)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("shape, window", [((40, 3), 5), ((70, 40), 70)], ids=["rolling", "tokens"])
def test_a_power_of_two_changes_no_result(shape, window, dtype, implementation):
    is_wide = dtype == "float64"
    x = random_array(shape, dtype) * jnp.dtype(dtype).type(2.0**-40)
    w = np.random.default_rng(0).uniform(0.5, 2, (shape[0], 1)).astype("f8" if is_wide else "f4")

    @jax.jit
    def both(w):
        def pool(x):
            return jaxpool.weighted_avg_pool(x, w, window, axes=0, implementation=implementation)

        return value_and_vjp(pool, x, x[window - 1 :])

    with jax.enable_x64(is_wide):
        expected = both(w)
        for exponent in (-1020, -100, 1022) if is_wide else (-125, -60, 9, 70, 126):
            for actual, wanted in zip(both(np.ldexp(w, exponent)), expected, strict=True):
                np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("weight", [1e-300, 1e-50, 1e60])
def test_float64_weights_of_float32_inputs(pool, weight, x64):
    with jax.enable_x64(x64):
        w = np.array([1, 3]) * weight
        y = pool(np.float32([4, 8]), jnp.asarray(w) if x64 else w)
    np.testing.assert_allclose(y, np.float32([7]), rtol=1e-6, strict=True)


@pytest.mark.cpu
def test_a_sharded_batch_starts_again_together(pool):
    x, w = np.float32([v for v, _ in PAIRS]).T, np.float32([[w, w] for _, w in PAIRS]).T
    with jax.set_mesh(jax.make_mesh((4,), ("d",))):
        operands = jax.device_put((x, w), jax.P(None, "d"))
        for f in pool, jax.shard_map(pool, out_specs=jax.P(None, "d")):
            np.testing.assert_allclose(jax.jit(f)(*operands)[0], x.mean(0, np.float64), rtol=1e-6)


@pytest.mark.parametrize("placeholder", [np.nan, 9.97e36, -3.4e38])
@pytest.mark.parametrize("v, cotangent, channels", [(0.01, 1, 1), (1, 1000, 1), (1, 1, 64)])
def test_a_placeholder_of_weight_zero_spoils_no_gradient(pool, placeholder, v, cotangent, channels):
    x = jnp.tile(jnp.array([[300], [placeholder]]), (1, channels))

    def total(v):
        return cotangent * pool(x, (v * jnp.array([1, 0]))[:, None]).sum()

    for f in jax.grad(total), jax.jit(jax.grad(total)), jax.jacfwd(total):
        assert f(jnp.full(2, v, "float32")).tolist() == [0, 0]


@pytest.mark.parametrize("fill_value", [np.nan, np.full((2, 1), np.nan)], ids=["scalar", "array"])
@pytest.mark.parametrize("name", ["masked_avg_pool", "weighted_avg_pool"])
def test_checkify_raises_no_false_alarm(name, fill_value, implementation):
    options = {"axes": 0, "fill_value": fill_value, "implementation": implementation}

    def loss(x, w):
        return getattr(jaxpool, name)(x, w, 2, 2, **options).sum()

    x, w = jnp.array([[1], [np.nan], [3], [5]]), jnp.array([[1.0], [0], [1], [1]])
    for f in loss, jax.grad(loss, (0, 1)):
        assert checkify.checkify(f, checkify.float_checks)(x, w)[0].get() is None
