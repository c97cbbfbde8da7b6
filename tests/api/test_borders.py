"""`pad_mode` against the oracle."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import BORDERS, DTYPES, check_case, fixed, random_bordered_case, value_and_vjp
from oracle import assert_pooled

import jaxpool


@pytest.mark.parametrize("seed", range(100))
def test_random_borders(seed):
    implementation = "xla" if seed % 5 == 0 else "ffi"
    check_case(random_bordered_case(seed), DTYPES[seed % 4], implementation, poison=seed % 3 == 0)


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("window, dilation", [(3, 1), (4, 1), (9, 2), (131, 1)])
@pytest.mark.parametrize("channels", [1, 3, 40])
def test_borders_that_keep_the_size(mode, window, dilation, channels):
    pad = ((window - 1) * dilation // 2, window * dilation // 2 - dilation // 2)
    case = fixed((2, 150, channels), [1], window, 1, pad, dilation=dilation, pad_mode=mode)
    assert case.result_shape == case.shape
    check_case(case, poison=True)


@pytest.mark.cpu
@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize(
    "shape, window, stride, pad",
    [
        ((60, 70, 32), 3, 1, 1),
        ((90, 91, 1), 4, 3, (5, 2)),
        ((90, 91, 3), 3, 2, (-2, 3)),
        ((300, 400, 1), 11, 1, 5),  # two ends, and an interior between them
        ((200, 230, 20), 13, 1, (12, 0)),
        ((100, 300, 2), 61, 2, 30),  # no interior to speak of
    ],
)
def test_the_custom_call_needs_no_padded_copy(mode, shape, window, stride, pad):
    case = fixed(shape, [0, 1], window, stride, pad, pad_mode=mode, ceil_mode=True)
    both = jax.jit(lambda x, g: value_and_vjp(case.function(), x, g))
    compiled = both.lower(jnp.ones(shape), jnp.ones(case.result_shape)).compile()
    assert compiled.as_text().count(" custom-call(") == 2
    assert compiled.memory_analysis().temp_size_in_bytes == 0
    check_case(case, poison=True)


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize(
    "case",
    [
        fixed((3, 1), [0, 1], 9, 1, 7),
        fixed((4, 2), [0], 4001, 1, 2000),
        fixed((7, 40), [0, 1], 3, 1, (30, 2)),
        fixed((7, 5), [0, 1], 50, 33, (200, 100), 4, ceil_mode=True),
        fixed((7, 2), [0], 5, 40, (100, -2), 3, ceil_mode=True),
    ],
    ids=str,
)
def test_borders_wider_than_the_axis(case, mode, implementation):
    bordered = type(case)(case.shape, case.arguments | {"pad_mode": mode})
    check_case(bordered, implementation=implementation, poison=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_wide_borders(seed):
    rng = random.Random(seed)
    size, window, dilation = rng.randint(1, 9), rng.randint(1, 40), rng.choice([1, 1, 2, 3])
    pads = rng.randint(size, 30) + window * dilation, rng.randint(1 - size, 30)
    pads = pads[:: rng.choice([1, -1])]
    options = {"pad_mode": BORDERS[seed % 4], "ceil_mode": rng.random() < 0.4}
    case = fixed((size, 2), [0], window, rng.choice([1, 1, 2, 7]), pads, dilation, **options)
    check_case(case, implementation="xla" if seed % 3 == 0 else "ffi", poison=seed % 5 == 0)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("window, stride", [(2**30, 1), (2**30 + 3, 2), (1001, 1), (1002, 3)])
def test_vast_window_over_a_border(mode, window, stride, implementation):
    """Each cell's share of a window is the number of its copies there, counted in integers.

    In float64 one miscounted tap of 2^30 still shows, and each mode has counts of its own.
    """
    size, low = 5, window // 3
    period = {"edge": 0, "reflect": 2 * size - 2, "symmetric": 2 * size, "wrap": size}[mode]

    def copies(first):
        last = first + window - 1
        if mode == "edge":
            return [1 - first, *[1] * (size - 2), last - size + 2]
        cells = np.pad(np.arange(size), (0, period - size), mode)
        return np.bincount(
            cells, [(last - r) // period - (first - 1 - r) // period for r in range(period)]
        )

    shares = np.array([copies(i - low) for i in range(0, size, stride)]) / window
    options = {"axes": 0, "pad_mode": mode, "implementation": implementation}
    padding = [(low, window - 1 - low)]
    with jax.enable_x64():
        pool = functools.partial(
            jaxpool.avg_pool, window_shape=window, strides=stride, padding=padding, **options
        )
        found, transposed = value_and_vjp(pool, np.eye(size), np.eye(len(shares), size))
    np.testing.assert_allclose(found, shares, rtol=1e-12)
    np.testing.assert_allclose(transposed[:, : len(shares)], shares.T, rtol=1e-12)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize(
    "shape, axes, window", [((2000, 64), 0, 10**7 + 1), ((4, 4, 4, 512), (0, 1, 2), 9)]
)
def test_wide_borders_take_little_memory(shape, axes, window, mode, implementation):
    options = {"axes": axes, "pad_mode": mode, "implementation": implementation}
    pool = functools.partial(jaxpool.avg_pool, window_shape=window, padding="SAME", **options)
    x = jnp.ones(shape)
    for f in pool, jax.linear_transpose(pool, x):
        assert jax.jit(f).lower(x).compile().memory_analysis().temp_size_in_bytes < 30 * x.nbytes


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
def test_a_vast_window_that_ceil_mode_cuts_short_takes_little_memory(mode, implementation):
    options = {"axes": 0, "pad_mode": mode, "ceil_mode": True, "implementation": implementation}
    padding = [(5 * 10**6, 5 * 10**6)]
    pool = jax.jit(lambda x: jaxpool.avg_pool(x, 10**7 + 1, 2, padding, **options))
    x = jnp.ones((2000, 64))
    assert pool.lower(x).compile().memory_analysis().temp_size_in_bytes < 30 * x.nbytes
    np.testing.assert_allclose(pool(x), np.ones((1001, 64)), rtol=1e-6)


def test_only_zero_padding_is_left_out_of_the_count(implementation):
    options = {"axes": (0, 1), "pad_mode": ("constant", "wrap"), "implementation": implementation}
    y = jaxpool.avg_pool(jnp.array([[0.0, 3, 9, 6]] * 2), 3, 1, "SAME", False, **options)
    assert y.tolist() == [[3, 4, 6, 5]] * 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("window, channels", [(3, 1), (5, 40), (21, 2)])
def test_gradient_of_huge_cotangents_is_finite(window, channels, mode, dtype, implementation):
    case = fixed((30, channels), [0], window, 1, window // 2, pad_mode=mode)
    g = np.random.default_rng(0).uniform(0.01, 0.1, case.shape)
    g[[0, 7, 8, -1]] = 0.6
    g = (g * float(jnp.finfo(dtype).max)).astype(jnp.dtype(dtype))
    with jax.enable_x64(dtype == "float64"):
        (dx,) = jax.linear_transpose(case.function(implementation), g)(g)
    assert np.isfinite(dx).all()
    assert_pooled(dx, case.oracle.backward, g)
