"""`Window`: tapered windows against the oracle, SciPy and pandas."""

import functools
import pickle
import random

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from geometries import (
    DTYPES,
    Case,
    check_case,
    random_array,
    random_bordered_case,
    random_bytes,
    tapered,
    value_and_vjp,
    with_random_taps,
)
from jax.test_util import check_grads
from oracle import assert_pooled
from scipy import ndimage

import jaxpool
from jaxpool import Window

close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)
SCIPY_MODES = {
    "constant": "constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "wrap",
}


@pytest.mark.parametrize("seed", range(60))
def test_random_taps(seed):
    case = with_random_taps(random_bordered_case(seed), random.Random(seed), signed=True)
    check_case(case, DTYPES[seed % 4], "xla" if seed % 3 == 0 else "ffi", poison=seed % 5 < 2)


@pytest.mark.parametrize("seed", range(8))
def test_8_bit_numbers(seed):
    case = with_random_taps(random_bordered_case(seed + 100), random.Random(seed))
    q = random_bytes(case.shape, ("int8", "uint8")[seed % 2])
    assert_pooled(case.function()(q), case.oracle.forward, q)


@pytest.mark.parametrize("seed", range(200, 212))
def test_random_weights_and_masks(seed):
    rng, min_count = np.random.default_rng(seed), seed % 3 + 1
    sums = {"divisor_override": 1, "count_include_pad": True}
    case = with_random_taps(random_bordered_case(seed, **sums), random.Random(seed))
    w = (rng.uniform(0.1, 3, case.shape) * (rng.random(case.shape) < 0.7)).astype(np.float32)
    w = w > 0 if seed % 2 else w
    windows = [k if np.ndim(k) == 0 else np.sign(k) for k in case.arguments["window_shape"]]
    counts = Case(case.shape, case.arguments | {"window_shape": windows}).oracle.forward(w != 0)
    totals = np.where(counts >= min_count, case.oracle.forward(w), np.inf)
    options = case.without(*sums) | {"implementation": "xla" if seed % 4 == 0 else "ffi"}

    def pool(x):
        f = jaxpool.masked_avg_pool if seed % 2 else jaxpool.weighted_avg_pool
        return f(x, w, min_count=min_count, fill_value=0, **options)

    x, g = np.where(w != 0, random_array(case.shape), np.nan), random_array(case.result_shape)
    y, dx = jax.jit(functools.partial(value_and_vjp, pool))(x, g)
    assert_pooled(y, lambda x: case.oracle.forward(np.where(w != 0, x * w, 0)) / totals, x)
    assert_pooled(dx, lambda g: w * case.oracle.backward(g / totals), g)


def test_by_hand(implementation):
    pool = functools.partial(jaxpool.avg_pool, axes=0, implementation=implementation)
    x = jnp.array([4.0, 8, 16])
    assert pool(x, Window([1, 3]), 1, "CAUSAL", False).tolist() == [4, 7, 14]
    assert pool(x, Window([-1, 0, 1]), divisor_override=1).tolist() == [12]
    assert pool(x, Window([5, 5]), divisor_override=2).tolist() == [30, 60]
    assert pool(x, Window([0]), divisor_override=1).tolist() == [0, 0, 0]
    assert pool(x.at[1].set(jnp.nan), Window([1, 0, 3])).tolist() == [13]


def test_equal_taps_are_the_box():
    x = random_array((2, 9, 9, 3))
    boxes = (jaxpool.avg_pool(x, (k, 2), 1, "SAME") for k in (3, Window([-0.1] * 3)))
    np.testing.assert_array_equal(*boxes)


@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e40, 1e300])
def test_taps_have_no_scale(scale, implementation):
    x, window = jnp.full((5, 5, 1), 3e37), Window(np.array([1, 2, 1]) * scale)
    close(jaxpool.avg_pool(x, (window, window), 1, 1, False, implementation=implementation), x)
    close(jaxpool.masked_avg_pool(x, True, (window, window), 1, 1), x)


def test_the_far_tail_of_a_gaussian_divides_its_own_window(implementation):
    case = tapered((5000,), [0], Window.gaussian(2, 41), 1, 40, count_include_pad=False)
    check_case(case, implementation=implementation)


def test_a_mask_may_leave_only_a_tiny_tap(implementation):
    x, mask, window = jnp.full(23, 1e-20), np.arange(23) == 0, Window.gaussian(1, 23)
    y = jaxpool.masked_avg_pool(x, mask, window, axes=0, implementation=implementation)
    np.testing.assert_allclose(y, [1e-20], rtol=1e-5)


@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_taps_below_the_range_of_the_sums_are_0(poison, implementation):
    x = jnp.ones(41).at[0].set(poison)
    close(jaxpool.avg_pool(x, Window.gaussian(1, 41), axes=0, implementation=implementation), [1])


@pytest.mark.filterwarnings("error")
def test_an_undivided_filter_in_float64():
    with jax.enable_x64():
        y = jaxpool.avg_pool(np.ones(2), Window([1, 4]), axes=0, divisor_override=1)
    assert y.tolist() == [5]


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_scipy(mode, implementation):
    options = {"padding": "SAME", "pad_mode": mode, "implementation": implementation}
    x, taps = random_array((7, 40, 3)), [0.5, -1, 4, 2]
    blurred = jaxpool.avg_pool(x, (Window.gaussian(2.5), Window.gaussian(1.2)), **options)
    close(blurred, ndimage.gaussian_filter(x, (2.5, 1.2, 0), mode=SCIPY_MODES[mode]))
    options |= {"padding": "SAME_LOWER", "axes": 1, "divisor_override": 1}
    filtered = jaxpool.avg_pool(x, Window(taps), **options)
    close(filtered, ndimage.correlate1d(x, taps, 1, mode=SCIPY_MODES[mode]))


def test_a_blur_with_gaps_is_the_ratio_of_two_blurs(implementation):
    x, known = random_array((30, 40)), random_array((30, 40), seed=1) > -0.5
    blur = functools.partial(ndimage.gaussian_filter, sigma=1.5, mode="constant")
    options = {"padding": "SAME", "axes": (0, 1), "implementation": implementation}
    y = jaxpool.masked_avg_pool(np.where(known, x, np.nan), known, Window.gaussian(1.5), **options)
    close(y, blur(x * known) / blur(known * 1.0))


def test_pandas():
    x = pd.Series(random_array((60,)))
    x[[3, 20, 21, 22]] = np.nan
    pool = functools.partial(jaxpool.masked_avg_pool, x, x.notna(), axes=0, min_count=3)
    close(
        pool(Window.gaussian(2, 6), padding="CAUSAL"),
        x.rolling(6, min_periods=3, win_type="gaussian").mean(std=2),
    )
    close(
        pool(Window([1, 2, 3, 2, 1]), padding="SAME"),
        x.rolling(5, min_periods=3, center=True, win_type="triang").mean(),
    )


def test_gradients_of_weights_under_signed_taps():
    def pool(x, w):
        return jaxpool.weighted_avg_pool(x, w, Window([-1, 4, 0, 1]), 1, "SAME", axes=0)

    with jax.enable_x64():
        x, w = random_array((7,), "float64"), random_array((7,), "float64", 1) / 9 + 1
        check_grads(jax.jit(pool), (x, w), order=1, modes=("fwd", "rev"))


@pytest.mark.parametrize(
    "case",
    [
        tapered((20_000, 1), [0], Window(np.hanning(3001)), 1, 1500, count_include_pad=False),
        tapered((900, 20), [0], Window.gaussian(60), 7, 240, pad_mode="edge"),
        tapered((50, 3), [0], Window([1, 2, 4]), 1, 10**8, 10**8),
        tapered((50, 3), [0], Window([1, 2, 4]), 1, 10**8, 10**8, pad_mode="reflect"),
        tapered((50, 3), [0], Window([1, 2, 4]), 10**8, 1),
    ],
    ids=["long", "long and strided", "vast dilation", "vast border", "vast stride"],
)
def test_extremes(case, implementation):
    check_case(case, implementation=implementation, poison=True)
    x = jnp.ones(case.shape)
    both = jax.jit(lambda x: value_and_vjp(pool := case.function(implementation), x, pool(x)))
    assert both.lower(x).compile().memory_analysis().temp_size_in_bytes < 30 * x.nbytes


def test_the_program_does_not_grow_with_the_taps():
    def operations(size):
        pool = tapered((10_000,), [0], Window.gaussian(size / 8, size)).function("xla")
        return jax.jit(pool).lower(jnp.ones(10_000)).as_text().count("\n")

    assert operations(5000) < 2 * operations(50)


def test_a_window_is_a_value():
    window = Window(np.array([1, 2, 1]))
    assert window == Window(window) == pickle.loads(pickle.dumps(window)) != Window([1, 2])
    assert hash(window) == hash(Window(jnp.array([1, 2, 1], "bfloat16")))
    assert (len(window), [*window], repr(window)) == (3, [1, 2, 1], "Window([1.0, 2.0, 1.0])")
    with pytest.raises(AttributeError):
        window.taps = ()
    pool = jax.jit(functools.partial(jaxpool.avg_pool, axes=0), static_argnums=1)
    assert pool(jnp.array([0, 4, 0]), window).tolist() == [2]


X = jnp.ones((6, 6, 3))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Window([]), "needs at least one"),
        (lambda: Window([1, np.nan]), "tap 1 is nan"),
        (lambda: Window([1, 1j]), "must be real numbers"),
        (lambda: Window(["1"]), "must be real numbers"),
        (lambda: Window(3), "one list of numbers"),
        (lambda: Window(np.ones((3, 3))), "a Window for each axis"),
        (lambda: Window(np.ma.masked_equal([1, 9], 9)), "masked entries"),
        (lambda: jax.jit(lambda t: Window([t, 1]))(1.0), "taps is traced"),
        (lambda: jax.jit(Window.gaussian)(1.0), "sigma is traced"),
        (lambda: Window.gaussian(0), "above 0"),
        (lambda: Window.gaussian(1, 0), "at least 1"),
        (lambda: Window.gaussian(1, 2.5), "static integer"),
        (lambda: jaxpool.avg_pool(X, Window([1, 2])), "ambiguous"),
        (lambda: jaxpool.avg_pool(X, ([1, 2], [1, 2])), "jaxpool.Window"),
        (lambda: jaxpool.avg_pool(X, (Window([0.1, 0.2, -0.3]),)), "sum to 0"),
        (lambda: jaxpool.avg_pool(X, (Window([1, 0]),), 1, "CAUSAL", False), "sum to 0"),
        (lambda: jaxpool.avg_pool(X, (Window([1, 1e-35]),), 1, "CAUSAL", False), "too small"),
        (lambda: jaxpool.avg_pool(X, (Window([1e50, 1]),), divisor_override=1), "largest taps"),
        (
            lambda: jaxpool.masked_avg_pool(X, True, (Window.gaussian(1, 21),) * 2, 1, "SAME"),
            "too small for",
        ),
        (lambda: jaxpool.quantized_avg_pool(X.astype("u1"), (Window([1, 1]),)), "only boxes"),
        (lambda: jaxpool.weighted_avg_pool(X, [1, 2, 1], (3, 3)), "jaxpool.Window"),
        (lambda: jaxpool.weighted_avg_pool(X, [1, 4, 6, 4, 1], (5, 5)), "jaxpool.Window"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
