"""`pad_mode` and `masked_avg_pool` against the oracle."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import DTYPES, Case, check_case, fixed, random_array, random_case, value_and_vjp
from oracle import assert_pooled

import jaxpool

MODES = ["edge", "reflect", "symmetric", "wrap"]


def random_fixed_case(seed, **overrides):
    while "output_shape" in (case := random_case(seed, 20_000)).arguments:
        seed += 1000
    return Case(case.shape, case.arguments | {"count_include_pad": True} | overrides)


@pytest.mark.parametrize("seed", range(60))
def test_random_borders(seed):
    case = random_fixed_case(seed, pad_mode=MODES[seed % 4])
    check_case(case, DTYPES[seed // 4 % 4], "xla" if seed % 5 == 0 else "ffi", poison=seed % 3 == 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "shape, window, stride, pad, calls",
    [
        ((60, 70), 3, 1, 1, 3),  # the whole array, and the rim of each axis
        ((90, 91), 4, 3, (5, 2), 3),
        ((90, 91), 3, 2, (-2, 3), 3),
        ((3, 1), 9, 1, 7, 1),  # the borders are wider than the array
    ],
)
def test_rims(mode, shape, window, stride, pad, calls):
    case = fixed(shape, [0, 1], window, stride, pad, pad_mode=mode, ceil_mode=True)
    text = jax.jit(case.function("ffi")).lower(jnp.ones(shape)).as_text()
    assert text.count("@jaxpool_avg_pool_forward") == calls
    check_case(case, poison=True)


@pytest.mark.parametrize("seed", range(40))
def test_random_masks(seed):
    case = random_fixed_case(
        seed, divisor_override=1, pad_mode=[*MODES, *["constant"] * 3][seed % 7]
    )
    rng = np.random.default_rng(seed)
    mask_shape = [rng.choice([1, size, size]) for size in case.shape][rng.integers(2) :]
    mask, min_count, dtype = rng.random(mask_shape) < 0.6, rng.integers(1, 3), DTYPES[seed % 4]
    keep = np.broadcast_to(mask, case.shape)
    x = np.where(keep, random_array(case.shape, dtype), np.nan).astype(jnp.dtype(dtype))
    g = random_array(case.result_shape, dtype, 1)
    counts = case.oracle.forward(keep)
    full = counts >= min_count
    weights = full / np.maximum(counts, 1)

    arguments = {
        k: v
        for k, v in case.arguments.items()
        if k not in ("count_include_pad", "divisor_override")
    }
    pool = functools.partial(
        jaxpool.masked_avg_pool,
        mask=mask,
        min_count=min_count,
        implementation="xla" if seed % 5 == 0 else "ffi",
        **arguments,
    )
    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.jit(functools.partial(value_and_vjp, pool))(
            x, np.where(full, g, np.nan).astype(g.dtype)
        )
    assert y.dtype == dx.dtype == x.dtype
    assert_pooled(
        y, lambda x: np.where(full, case.oracle.forward(np.where(keep, x, 0)) * weights, np.nan), x
    )
    assert_pooled(dx, lambda g: keep * case.oracle.backward(g * weights), g)


def test_traced_integer_mask_and_fill_value():
    tokens = jnp.array([[[1], [3], [50]], [[7], [8], [9]]])
    attention = jnp.array([[1, 1, 0], [0, 0, 0]])

    def mean(tokens, attention, fill):
        return jaxpool.masked_avg_pool(tokens, attention[:, None], (3,), fill_value=fill)

    y = jax.jit(jax.vmap(mean, (0, 0, None)))(tokens, attention, -1.0)
    np.testing.assert_array_equal(y.ravel(), [2, -1])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"mask": np.ones((2, 5), bool)}, r"mask.shape=\(2, 5\) does not broadcast"),
        ({"mask": np.ones((1, 2, 5, 3), bool)}, "does not broadcast"),
        ({"min_count": 0}, "min_count=0"),
        ({"min_count": 2**31}, r"min_count=2147483648 must stay below 2\*\*31"),
        ({"fill_value": np.zeros((7, 1, 1, 1))}, r"fill_value.shape=.* the result's \(2, 4, 3\)"),
        ({"fill_value": jnp.zeros((5, 3))}, r"fill_value.shape=\(5, 3\) does not broadcast"),
        ({"pad_mode": "zeros"}, "pad_mode='zeros'"),
    ],
)
def test_masked_refusal(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxpool.masked_avg_pool(
            jnp.ones((2, 5, 3)), window_shape=(2,), **{"mask": True} | arguments
        )


@pytest.mark.parametrize("name", ["mask", "fill_value"])
@pytest.mark.parametrize("value", [None, "abc"])
def test_mask_and_fill_value_must_be_numbers(name, value):
    with pytest.raises(TypeError, match=f"{name}={value!r} must hold numbers"):
        jaxpool.masked_avg_pool(jnp.ones((4, 1)), window_shape=(2,), **{"mask": True, name: value})


def test_lists_of_traced_values():
    def pool(x):
        return jaxpool.masked_avg_pool(x, [x[0, 0] > 0, False], (2,), fill_value=[0, x[1, 1]])

    assert jax.jit(pool)(jnp.array([[1.0, 2], [3, 4]])).tolist() == [[2, 4]]


@pytest.mark.cpu
@pytest.mark.parametrize("window, value", [(7, 255), (41, 1)])
def test_shared_mask_divides_once(window, value, implementation):
    x, mask = jnp.full((60, 3), float(value)), np.ones((60, 1), bool)
    y = jaxpool.masked_avg_pool(x, mask, (window,), implementation=implementation)
    assert (y == value).all()


def test_complex_fill_value_needs_complex_inputs():
    with pytest.raises(TypeError, match="fill_value=1j is complex"):
        jaxpool.masked_avg_pool(jnp.ones(4), True, 2, axes=0, fill_value=1j)


def test_fill_value_for_each_channel():
    y = jaxpool.masked_avg_pool(jnp.ones((2, 3)), False, (2,), fill_value=np.arange(3) * 2**40)
    np.testing.assert_array_equal(y, [[0, 2**40, 2**41]])


def test_unused_fill_value_does_not_trip_debug_nans(implementation):
    def pool(x):
        mask = jnp.ones(4, bool)
        return jaxpool.masked_avg_pool(x, mask, 2, axes=0, implementation=implementation)

    with jax.debug_nans():
        assert pool(jnp.ones(4)).tolist() == [1, 1, 1]
        assert jax.grad(lambda x: pool(x).sum())(jnp.ones(4)).tolist() == [0.5, 1, 1, 0.5]


@pytest.mark.parametrize("mask", [[2**32, 1], [1e-300, 1], [1j, np.nan]], ids=str)
def test_any_number_but_zero_is_true(mask):
    assert jaxpool.masked_avg_pool(np.array([1.0, 3.0]), np.array(mask), 2, axes=0).item() == 2


def test_masked_complex_parts_stay_apart(implementation):
    x = np.array([complex(np.inf, 1), 1 + 1j])
    y = jaxpool.masked_avg_pool(x, True, 2, axes=0, implementation=implementation)
    assert y.item() == complex(np.inf, 1)


def test_strict_promotion_settings():
    x, mask = jnp.ones((2, 5, 3), "bfloat16"), jnp.ones((5, 1), bool)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        y = jaxpool.masked_avg_pool(x, mask, (2,), padding=1, pad_mode="edge")
    assert (y == 1).all()
