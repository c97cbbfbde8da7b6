"""The forms that arguments take, and the refusals."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import random_array
from oracle import Refused, fixed_axis

import jaxpool

X = random_array((2, 7, 8, 3))


@pytest.mark.parametrize(
    "given, plain",
    [
        ({"padding": "valid"}, {"padding": 0}),
        ({"padding": "Same"}, {"padding": [(1, 1), (1, 2)]}),
        ({"padding": "SAME_LOWER"}, {"padding": [(1, 1), (2, 1)]}),
        ({"padding": "causal", "dilation": 2}, {"padding": [(4, 0), (6, 0)], "dilation": (2, 2)}),
        ({"padding": "SAME", "strides": 5}, {"padding": [(0, 1), (0, 1)], "strides": (5, 5)}),
        ({"padding": "SAME", "strides": 7}, {"padding": [(0, 0), (1, 2)], "strides": (7, 7)}),
        ({"padding": [1, (0, 2)]}, {"padding": [(1, 1), (0, 2)]}),
        ({"padding": np.array([[1, 0], [2, 1]])}, {"padding": [(1, 0), (2, 1)]}),
        (
            {"strides": np.int8(2), "dilation": np.array([1, 2])},
            {"strides": (2, 2), "dilation": (1, 2)},
        ),
        ({"window_shape": [np.int64(4), 3], "axes": [-2, 1]}, {}),
        ({"window_shape": 3, "axes": (1, 2)}, {"window_shape": (3, 3)}),
        ({"divisor_override": np.float32(12)}, {}),
        ({"strides": ()}, {}),
    ],
)
def test_equivalent_forms(given, plain):
    actual, expected = (jaxpool.avg_pool(X, **{"window_shape": (3, 4)} | a) for a in (given, plain))
    np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "dtype, divisor",
    [("float32", 2.0**-126), ("bfloat16", 2.0**126), ("float32", 2.0**126), ("float64", 1e-300)],
)
def test_extreme_divisors(dtype, divisor, implementation):
    def pool(x):
        return jaxpool.avg_pool(
            x, (2, 2), divisor_override=divisor, implementation=implementation
        ).sum()

    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.value_and_grad(pool)(jnp.full((2, 2, 1), 0.5, dtype))
        np.testing.assert_allclose([float(y), float(dx[0, 0, 0])], [2 / divisor, 1 / divisor])


def test_negative_padding_crops():
    cropped = jaxpool.avg_pool(X[:, 1:-2], (2, 2))
    np.testing.assert_allclose(
        jaxpool.avg_pool(X, (2, 2), padding=[(-1, -2), 0]), cropped, atol=1e-6
    )


@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 3)])
def test_any_number_of_batch_axes(batch):
    assert jaxpool.avg_pool(np.ones((*batch, 7, 8, 3)), (2, 3)).shape == (*batch, 6, 6, 3)


def test_none_keeps_a_size():
    y = jaxpool.adaptive_avg_pool(X, (None, 1))
    np.testing.assert_allclose(y, X.mean(2, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"window_shape": 2}, ValueError, "window_shape=2 .*ambiguous"),
        ({"window_shape": (2,) * 4}, ValueError, "window_shape=.*channel axis"),
        ({"window_shape": (2, 2), "axes": 1}, ValueError, "window_shape=.*2 entries"),
        ({"window_shape": (0, 2)}, ValueError, "window_shape=.*at least 1"),
        ({"window_shape": (2.0, 2)}, TypeError, "window_shape=.*2.0"),
        ({"window_shape": (True, 2)}, TypeError, "window_shape=.*True"),
        ({"window_shape": (8, 2)}, ValueError, "window_shape=.*fits no window on axis 1"),
        ({"window_shape": (2**31, 2), "padding": "SAME"}, ValueError, "window_shape=.*2\\*\\*31"),
        ({"dilation": 2**31, "padding": "SAME"}, ValueError, "dilation=2147483648"),
        ({"dilation": 0}, ValueError, "dilation=0"),
        ({"strides": (1,)}, ValueError, "strides=.*1 entries"),
        ({"strides": -1}, ValueError, "strides=-1"),
        ({"strides": 2**31}, ValueError, "strides=.*2\\*\\*31"),
        ({"axes": (1, -3)}, ValueError, "axes=.*repeats"),
        ({"axes": (1, 4)}, ValueError, "axes=.*does not exist"),
        ({"padding": "FULL"}, ValueError, "padding='FULL'.*'CAUSAL'"),
        ({"padding": "reflect"}, ValueError, "padding='reflect' .*pad_mode='reflect'"),
        ({"padding": "CIRCULAR"}, ValueError, "padding='CIRCULAR' .*pad_mode='wrap'"),
        ({"padding": [(1, 1, 1), 0]}, ValueError, "padding=.*pair"),
        ({"padding": 0.5}, TypeError, "padding=0.5"),
        ({"padding": -(2**31)}, ValueError, "padding=.*2\\*\\*31"),
        ({"padding": 2, "count_include_pad": False}, ValueError, "padding=2 .*no cell to count"),
        ({"divisor_override": 0}, ValueError, "divisor_override=0"),
        ({"divisor_override": float("nan")}, ValueError, "divisor_override=nan"),
        ({"divisor_override": 1e-39}, ValueError, "divisor_override=1e-39 .*float32"),
        ({"divisor_override": -1e38}, ValueError, "divisor_override=-1e.38 .*float32"),
        ({"divisor_override": 10**400}, ValueError, "divisor_override=1000"),
        ({"divisor_override": "2"}, TypeError, "divisor_override='2'"),
        ({"ceil_mode": "yes"}, TypeError, "ceil_mode='yes'"),
        ({"implementation": "cuda"}, ValueError, "implementation='cuda'"),
        ({"pad_mode": "circular"}, ValueError, "pad_mode='circular'"),
        ({"pad_mode": ["wrap", "nearest"]}, ValueError, "pad_mode='nearest'"),
        ({"pad_mode": ["wrap"]}, ValueError, "has 1 entries"),
        ({"pad_mode": ["wrap", "edge"], "count_include_pad": False}, ValueError, "conflicts"),
        ({"pad_mode": "edge", "count_include_pad": False}, ValueError, "count_include_pad=False"),
    ],
)
def test_refusal(arguments, error, message):
    with pytest.raises(error, match=message + ".*" + re.escape(str(X.shape))):
        jax.eval_shape(lambda x: jaxpool.avg_pool(x, **{"window_shape": (2, 2)} | arguments), X)


@pytest.mark.parametrize(
    "output_shape, error",
    [(2, ValueError), ((0, 2), ValueError), ((1.5, 2), TypeError), ((2**61, 1), ValueError)],
)
def test_adaptive_refusal(output_shape, error):
    with pytest.raises(error, match="output_shape="):
        jaxpool.adaptive_avg_pool(X, output_shape)


@pytest.mark.parametrize(
    "good, bad",
    [
        ({"strides": (2, 2)}, {"strides": (2.0, 2)}),
        ({"strides": 1}, {"strides": True}),
        ({"padding": [(1, 1), (0, 0)]}, {"padding": [(1, 1), (False, 0)]}),
        ({"ceil_mode": 1}, {"ceil_mode": 1.0}),
    ],
)
def test_a_remembered_call_does_not_excuse_an_equal_value_of_another_type(good, bad):
    jaxpool.avg_pool(X, (2, 2), **good)
    with pytest.raises(TypeError):
        jaxpool.avg_pool(X, (2, 2), **bad)


def test_a_list_that_changes_between_calls_is_read_again():
    window = [2, 2]
    jaxpool.avg_pool(X, window)
    window[1] = 5
    assert jaxpool.avg_pool(X, window).shape == (2, 6, 4, 3)


def test_empty_pooled_axis():
    with pytest.raises(ValueError, match="axis 1, which has size 0"):
        jaxpool.avg_pool(jnp.ones((2, 0, 3)), (1,), padding=1)


def test_inputs_must_be_an_array():
    with pytest.raises(TypeError, match=r"inputs must be .* not list"):
        jaxpool.avg_pool([[1.0], [2.0]], (2,))


@pytest.mark.parametrize(
    "name, value",
    [
        ("window_shape", (2, 2)),
        ("window_shape", np.array([2, 2])),
        ("strides", 2),
        ("padding", 1),
        ("axes", (1, 2)),
        ("ceil_mode", True),
        ("divisor_override", 2.0),
    ],
)
def test_traced_argument(name, value):
    with pytest.raises(TypeError, match=f"(?s){name}=.*must be static"):
        jax.jit(lambda v: jaxpool.avg_pool(X, **{"window_shape": (2, 2), name: v}))(value)


@pytest.mark.parametrize(
    "name, value",
    [
        ("window_shape", [3, 2]),
        ("strides", [2, 1]),
        ("dilation", [1, 2]),
        ("axes", [2, 1]),
        ("padding", [1, 0]),
        ("padding", [[1, 0], [0, 1]]),
    ],
)
def test_closed_over_jax_array_is_static(name, value):
    def pool(value):
        return jax.jit(lambda x: jaxpool.avg_pool(x, **{"window_shape": (2, 3), name: value}))(X)

    np.testing.assert_array_equal(pool(jnp.array(value)), pool(value))
    np.testing.assert_array_equal(pool([jnp.array(entry) for entry in value]), pool(value))


def test_closed_over_jax_array_in_the_other_functions():
    one, two = jnp.array([2]), jnp.array([2, 2])

    def pools(x):
        return (
            jaxpool.adaptive_avg_pool(x, two),
            jaxpool.torch.avg_pool2d(x, one),
            jaxpool.onnx.average_pool(x, kernel_shape=two),
        )

    assert [y.shape for y in jax.jit(pools)(X)] == [(2, 2, 2, 3), (2, 7, 4, 1), (2, 7, 7, 2)]


def test_refuses_exactly_what_the_definition_does():
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        n, k, s, d = rng.integers(1, 7, 4)
        pads, (ceil_mode, include) = rng.integers(-4, 12, 2), rng.random(2) < 0.5
        pool = functools.partial(
            jaxpool.avg_pool,
            window_shape=k,
            strides=s,
            padding=[pads],
            count_include_pad=include,
            axes=0,
            dilation=d,
            ceil_mode=ceil_mode,
        )
        x = jax.ShapeDtypeStruct((n,), "float32")
        try:
            _, counts = fixed_axis(n, k, s, d, *pads, ceil_mode, include)
        except Refused:
            refused += 1
            with pytest.raises(ValueError, match=r"no window|no cell"):
                jax.eval_shape(pool, x)
        else:
            assert jax.eval_shape(pool, x).shape == counts.shape
    assert 250 < refused < 1250
