"""Arrays as users hold them give the plain array's result, or an error that names the cause."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import xarray

import jaxpool

X = np.array([1, -9999, 3, 5], np.float32)
MASKED = np.ma.array(X, mask=[0, 1, 0, 0])
PAIRS = {"window_shape": 2, "strides": 2, "axes": 0}

FUNCTIONS = {
    "avg_pool": functools.partial(jaxpool.avg_pool, **PAIRS),
    "adaptive": functools.partial(jaxpool.adaptive_avg_pool, output_shape=3, axes=0),
    "area": functools.partial(jaxpool.area_resize, output_shape=3, axes=0),
    "weighted": functools.partial(jaxpool.weighted_avg_pool, weights=2.0, **PAIRS),
    "masked": functools.partial(jaxpool.masked_avg_pool, mask=True, **PAIRS),
}
FRONT_ENDS = [
    functools.partial(jaxpool.torch.avg_pool1d, kernel_size=2),
    functools.partial(jaxpool.torch.adaptive_avg_pool1d, output_size=3),
    functools.partial(jaxpool.onnx.average_pool, kernel_shape=[2]),
    jaxpool.onnx.global_average_pool,
]


class OnlyArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class OnlyJaxArray:
    def __init__(self, array):
        self.array = array

    def __jax_array__(self):
        return jnp.asarray(self.array)


def big_endian(x):
    return x.astype(x.dtype.newbyteorder(">"))


HOLDERS = [big_endian, xarray.DataArray, OnlyArray, OnlyJaxArray]


def with_operand(name, value):
    pool = jaxpool.masked_avg_pool if name == "mask" else jaxpool.weighted_avg_pool
    weights = {"mask" if name == "mask" else "weights": np.array([1, 1, 0, 0])}
    return pool(X, **weights | {name: value[:2] if name == "fill_value" else value}, **PAIRS)


@pytest.mark.parametrize("hold", [*HOLDERS, pandas.Series])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_inputs_of_any_library(name, hold):
    np.testing.assert_array_equal(FUNCTIONS[name](hold(X)), FUNCTIONS[name](X), strict=True)


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("pool", FRONT_ENDS)
def test_front_ends_take_them_too(pool, hold):
    np.testing.assert_array_equal(pool(hold(X[None, None])), pool(X[None, None]), strict=True)


@pytest.mark.parametrize("hold", [*HOLDERS, pandas.Series])
@pytest.mark.parametrize("name", ["weights", "mask", "fill_value"])
def test_other_operands_of_any_library(name, hold):
    def pool(value):
        operands = {"mask" if name == "mask" else "weights": np.array([1, 1, 0, 0]), name: value}
        f = jaxpool.masked_avg_pool if name == "mask" else jaxpool.weighted_avg_pool
        return f(X, **operands, **PAIRS)

    value = np.array([0, 2] if name == "fill_value" else [0, 2, 1, 3], np.float32)
    np.testing.assert_array_equal(pool(hold(value)), pool(value), strict=True)


def test_a_wrapped_tracer_is_differentiated():
    gradient = jax.grad(lambda x: FUNCTIONS["avg_pool"](OnlyJaxArray(x)).sum())(X)
    assert gradient.tolist() == [0.5] * 4


@pytest.mark.parametrize("hold", [lambda a: a, OnlyArray], ids=["itself", "as netCDF gives it"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_masked_inputs_are_refused_after_a_plain_call(name, hold):
    FUNCTIONS[name](X)
    with pytest.raises(TypeError, match=r"inputs is a masked array.*masked_avg_pool\(a.data, "):
        FUNCTIONS[name](hold(MASKED))


@pytest.mark.parametrize("pool", [*FRONT_ENDS, lambda q: jaxpool.quantized_avg_pool(q, (1,))])
def test_masked_inputs_are_refused_by_the_rest(pool):
    with pytest.raises(TypeError, match="masked array"):
        pool(MASKED[None, None])


@pytest.mark.parametrize("value", [MASKED, [1, np.ma.masked, 1, 1]], ids=["array", "list"])
@pytest.mark.parametrize("name", ["weights", "mask", "fill_value"])
def test_other_masked_operands_are_refused(name, value):
    with pytest.raises(TypeError, match=f"{name} is a masked array.*masked_avg_pool"):
        with_operand(name, value)


def test_the_call_that_the_refusal_gives():
    y = jaxpool.masked_avg_pool(MASKED.data, ~np.ma.getmaskarray(MASKED), **PAIRS)
    assert y.tolist() == [1, 4]


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("dtype", ["int64", "uint64", ">i8"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_64_bit_integers_do_not_wrap(name, dtype, x64):
    with jax.enable_x64(x64):
        y = FUNCTIONS[name](np.full(4, 1_700_000_000_000, dtype))
    assert y.dtype == ("float64" if x64 else "float32")
    np.testing.assert_allclose(y, 1.7e12, rtol=1e-6)


def test_64_bit_weights_do_not_wrap():
    assert with_operand("weights", np.array([1, 0, 1, 3]) * 2**40).tolist() == [1, 4.5]


@pytest.mark.parametrize("dtype", ["m8[s]", "M8[s]", "U3", "O"])
def test_what_holds_no_numbers_is_refused(dtype):
    with pytest.raises(TypeError, match=r"inputs\.dtype=.* must hold numbers"):
        FUNCTIONS["avg_pool"](np.zeros(4, dtype))


def test_named_axes_that_would_be_mismatched_are_refused():
    field = xarray.DataArray(np.arange(4.0).reshape(2, 2), dims=("lat", "lon"))
    areas = xarray.DataArray([1.0, 3.0], dims="lat")
    with pytest.raises(ValueError, match=r"weights.dims=\('lat',\) .*broadcast_like"):
        jaxpool.weighted_avg_pool(field, areas, 2, axes=(0, 1))
    y = jaxpool.weighted_avg_pool(field, areas.broadcast_like(field), 2, axes=(0, 1))
    assert y.item() == field.weighted(areas).mean()
