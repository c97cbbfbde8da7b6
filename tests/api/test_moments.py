"""`var_pool` and `cov_pool`: values and refusals."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from geometries import DTYPES, fixed, random_array, random_bytes, tapered
from moments import assert_moments, check_moments, function_of, hard_array, random_moments_case

import jaxpool
from jaxpool import Window, cov_pool, var_pool


def check_random(seed, implementation):
    rng, case = random.Random(seed), random_moments_case(seed)
    count, dtype = rng.randint(1, 2), rng.choice(["float32"] * 4 + [*DTYPES])
    print(case, count, dtype)
    check_moments(case, count, dtype, implementation, rng)
    # Without a derivative, half precision is read in place. NaNs must stay in their windows.
    inputs = [random_array(case.shape, dtype, i, poison=True) for i in range(count)]
    with jax.enable_x64(dtype == "float64"):
        assert_moments(function_of(case, implementation)(*inputs), case, inputs)


@pytest.mark.parametrize("seed", range(80))
def test_random_geometry(seed):
    check_random(seed, "ffi")


@pytest.mark.parametrize("seed", range(1000, 1008))
def test_random_geometry_in_xla(seed):
    check_random(seed, "xla")


@pytest.mark.parametrize(
    "case",
    [
        fixed((3000, 1), [0], 700, 1, (699, 0), count_include_pad=False),
        fixed((900, 9), [0], 75, 2, 80, 3),
        fixed((2, 400, 3), [1], 101, 1, 50, pad_mode="reflect"),
        fixed((50_000, 2), [0], 50_000),
        fixed((5000, 2), [0], 200, 150, dilation=2),
        tapered((700, 2), [0], Window.gaussian(30), 1, 120, count_include_pad=False),
        tapered((9, 5), [0], Window.gaussian(1.5, 21), 1, 19),
    ],
    ids=str,
)
def test_long_windows_with_outliers(case, implementation):
    x = random_array(case.shape) * 0.05 + np.float32(280)
    x.flat[::997] = 1e6
    assert_moments(function_of(case, implementation)(x), case, [x])


def test_a_large_offset(implementation):
    x = np.array([10000, 10001, 10002], "float32")
    mean, variance = var_pool(x, 3, axes=0, implementation=implementation)
    assert mean == 10001
    np.testing.assert_allclose(variance, 2 / 3, rtol=1e-6)


@pytest.mark.parametrize("window", [7, 41, Window.gaussian(1.5)], ids=repr)
def test_a_constant_patch_gives_exactly_zero(window, implementation):
    x = np.broadcast_to(np.float32([0.1, 0.9001, 1234.567, -3e30]), (45, 45, 4))
    found = var_pool(x, (window, window), 1, "SAME", False, implementation=implementation)
    np.testing.assert_array_equal(found.mean, x)
    assert not found.variance.any()


@pytest.mark.parametrize("window", [5, 200])
@pytest.mark.parametrize("outlier", [1e30, np.inf, np.nan])
def test_an_outlier_leaves_no_trace(window, outlier, implementation):
    clean = random_array((900,)) + np.float32(280)
    x = clean.copy()
    x[400] = outlier
    found, wanted = (var_pool(a, window, axes=0, implementation=implementation) for a in (x, clean))
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(a[401:], b[401:])
        np.testing.assert_array_equal(a[: 401 - window], b[: 401 - window])


@pytest.mark.parametrize("window, ddof", [(20, 1), (3, 2), (300, 1), (4, 0)])
def test_pandas_rolling(window, ddof, implementation):
    x, y = (random_array((5000,), seed=i) * np.float32(0.05) + np.float32(280) for i in range(2))
    found = cov_pool(
        x, y, window, 1, "CAUSAL", False, axes=0, ddof=ddof, implementation=implementation
    )
    rolling = pd.Series(x - 280, dtype=float).rolling(window, min_periods=1)
    np.testing.assert_allclose(found.variance_x**0.5, rolling.std(ddof), 1e-4, 280 * 2.0**-22)
    np.testing.assert_allclose(
        found.covariance, rolling.cov(pd.Series(y - 280, dtype=float), ddof=ddof), atol=1e-6
    )


@pytest.mark.parametrize("length", [6, 5000])
def test_ddof_with_taps_is_that_of_numpy_cov(length, implementation):
    x, rows, columns = random_array((3, length)), np.array([1, 2, 0.5]), np.array([0.3, 0, 4, 0.7])
    found = var_pool(
        x,
        (Window(rows), Window(columns)),
        1,
        "CAUSAL",
        False,
        axes=(0, 1),
        ddof=1,
        implementation=implementation,
    )
    assert np.isnan(found.variance[0, 0])
    for i, j in (0, 1), (1, 0), (1, 2), (2, 3):
        weights = np.outer(rows[2 - i :], columns[3 - j :]).ravel()
        wanted = np.cov(x[: i + 1, : j + 1].ravel(), aweights=weights, ddof=1)
        np.testing.assert_allclose(found.variance[i, j], wanted, rtol=1e-5)


@pytest.mark.parametrize("seed", range(2000, 2024))
def test_random_ddof_is_the_same_with_and_without_a_derivative(seed):
    """The kernels correct for `ddof` themselves, but XLA does so where a derivative is taken."""
    case = random_moments_case(seed)
    f = function_of(case, ddof=1 + seed % 3)
    x, y = (random_array(case.shape, seed=i) for i in range(2))
    found, wanted = jax.jit(lambda x, y: (f(x, y), jax.vjp(f, x, y)[0]))(x, y)
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_windows_that_give_nan_spoil_no_other_gradient(implementation):
    def loss(x):
        found = var_pool(x, 2, 1, "CAUSAL", False, axes=0, ddof=1, implementation=implementation)
        return found.variance[1:3].sum()

    assert jax.grad(loss)(jnp.array([1, 3, 4, np.nan, np.inf])).tolist() == [-2, 1, 1, 0, 0]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "bool"])
def test_integers_promote_as_in_avg_pool(dtype):
    case = fixed((2, 9, 40, 3), [1, 2], 3, 1, 1)
    x = random_bytes(case.shape, "int8").astype(dtype)
    found = function_of(case)(x, x[::-1])
    assert found.covariance.dtype == "float32"
    assert_moments(found, case, [x, x[::-1]])


def test_half_precision_with_ddof_is_rounded_once():
    x = hard_array((40, 8), "bfloat16", random.Random(3))
    found, wide = (var_pool(a, (5,), ddof=1) for a in (x, x.astype("float32")))
    np.testing.assert_array_equal(found.variance, wide.variance.astype("bfloat16"))


def test_x_and_y_broadcast_and_promote():
    case = fixed((2, 9, 8, 3), [1, 2], 3)
    x, y = random_bytes((9, 8, 1), "uint8"), random_array((2, 1, 8, 3))
    assert_moments(function_of(case)(x, y), case, np.broadcast_arrays(x, y))
    assert cov_pool(pd.Series([1, 3]), np.array([0, 4], ">f4"), 2, axes=0).covariance == 2


@pytest.mark.parametrize("other", ["bfloat16", "float16", "float8_e4m3fn", "uint8"])
def test_an_input_is_not_rounded_to_the_others_dtype(other):
    found = cov_pool(jnp.array([10001, 10003, 70000]), jnp.array([1, 2, 5], other), 2, axes=0)
    assert (found.mean_x.tolist(), found.variance_x[0]) == ([10002, 40001.5], 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("place", range(3))
def test_the_lowest_float_as_a_marker_for_no_data(dtype, place, implementation):
    x = np.array([[1, 2, 3]] * 2, dtype)
    x[0, place] = np.finfo(dtype).min
    with jax.enable_x64(dtype == "float64"):
        mean, variance = var_pool(x, 3, axes=1, implementation=implementation)
    np.testing.assert_allclose(mean, [[x.min() / 3], [2]], rtol=1e-6)
    assert variance[0] == np.inf if dtype == "float32" else not np.isfinite(variance[0])
    np.testing.assert_allclose(variance[1], 2 / 3, rtol=1e-6)


@pytest.mark.parametrize("tap", [1e-6, 1e-9])
def test_ddof_that_leaves_almost_nothing(tap, implementation):
    x, taps = np.float32([0, 1, 3]), [1, 1, tap]
    found = var_pool(x, Window(taps), axes=0, ddof=2, implementation=implementation)
    np.testing.assert_allclose(found.variance, np.cov(x, aweights=taps, ddof=2), rtol=1e-5)


@pytest.mark.parametrize("shape, axes", [((0, 5, 2), 1), ((3, 2), ())])
def test_nothing_to_pool(shape, axes, implementation):
    x = random_array(shape)
    found = var_pool(x, 1, axes=axes, implementation=implementation)
    np.testing.assert_array_equal(found, [x, np.zeros(shape)])
    gradient = jax.grad(lambda x: sum(var_pool(x, 1, axes=axes)).sum())(x)
    np.testing.assert_allclose(gradient, np.ones(shape), rtol=1e-6)


X = np.ones((6, 2), "float32")


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: var_pool(X, (Window([1, -1, 3]),)), ValueError, "negative tap"),
        (lambda: var_pool(X, Window([-1, -1]), axes=0), ValueError, "negative tap"),
        (lambda: var_pool(X * 1j, (2,)), TypeError, "inputs.dtype='complex64'"),
        (lambda: cov_pool(X, X * 1j, (2,)), TypeError, "y.dtype='complex64'"),
        (lambda: cov_pool(X, X[:5], (2,)), ValueError, r"y.shape=\(5, 2\) does not broadcast"),
        (lambda: cov_pool(X, np.ma.array(X), (2,)), TypeError, "y is a masked array"),
        (lambda: cov_pool(X, (2,), 1), TypeError, "y must be an array"),
        (lambda: var_pool(X, (2,), ddof=-1), ValueError, "ddof=-1"),
        (lambda: var_pool(X, (2,), ddof=0.5), TypeError, "ddof=0.5"),
        (lambda: jaxpool.var_pool(X, (7,)), ValueError, "fits no window"),
    ],
)
def test_refusal(call, error, message):
    with pytest.raises(error, match=message):
        call()
