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


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("large, small", [(1e60, 1e-10), (1, 1e-70), (1e-100, 1e-170), (1e100, 1)])
def test_float64_weights_that_lie_far_apart(pool, large, small, x64):
    x, w = np.float32([1, 3, 5, 7]), np.array([large, large, 3 * small, small])
    with jax.enable_x64(x64):
        if large / small > 1e76 and not x64:
            with pytest.raises(ValueError, match="jax_enable_x64"):
                pool(x, w)
            return
        for f in (pool, jax.jit(pool)) if x64 else (pool,):
            np.testing.assert_allclose(f(x, w), np.float32([2, 5.5]), rtol=1e-6, strict=True)


def test_the_far_tails_of_an_exponential_are_negligible(pool):
    y = pool(np.float32([1, 3, 5, 7]), np.array([1, 1e-300, 3e-45, 1e-45]))
    np.testing.assert_allclose(y, [1, 5.5], rtol=1e-6)


@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("values, weight", [([300, 301], 1e-37), ([1e10, 1e10], 1e-30)])
def test_tangents_of_1_at_tiny_weights(pool, values, weight, derivative):
    found = derivative(lambda w: pool(jnp.array(values, "f"), w)[0])(jnp.full(2, weight))
    slope = (values[1] - values[0]) / 4 / weight
    # The slope is a difference of two terms of this size, and each is rounded.
    term = values[0] / 2 / weight
    np.testing.assert_allclose(found, [-slope, slope], rtol=0, atol=2**-22 * term)


@pytest.mark.parametrize("after", [lambda w: w / w.sum(), lambda w: w * 100], ids=["norm", "scale"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_placeholder_stays_harmless_if_the_weights_are_rescaled(pool, after, dtype):
    def mean(v):
        return pool(jnp.array([300, 9.97e36]), after(v * jnp.array([1, 0], dtype)))[0]

    shown, hidden = jax.grad(mean)(jnp.full(2, 2**-7, dtype)).tolist()
    assert hidden == 0
    assert abs(shown) <= 2**-22 * 300 / 2**-7  # the rounding of two terms that cancel


def test_integer_weights_that_are_traced_beside_the_inputs(pool):
    dx, _ = jax.grad(lambda *a: pool(*a)[0], (0, 1), allow_int=True)(jnp.ones(2), jnp.array([1, 3]))
    assert dx.tolist() == [0.25, 0.75]
