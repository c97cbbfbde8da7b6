"""The XLA lowering's forms for each kind of window: their values, and that none blows up."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import adaptive, area, check_case, fixed, random_array, value_and_vjp
from oracle import assert_pooled

import jaxpool
from jaxpool._lowering.cuda import moving_averages
from jaxpool._lowering.xla import passes

CASES = {
    "one axis grows and one shrinks": adaptive((3, 2000, 64), [0, 1], 2000, 3),
    "many adaptive windows": adaptive((70_001, 2), [0], 50_000),
    "tiles of 17": fixed((2, 170, 170, 8), [1, 2], 17, 17),
    "tiles of 100, with gaps": fixed((2, 20_000, 8), [1], 100, 101, (7, 0), ceil_mode=True),
    "long and strided": fixed((2, 20_000, 8), [1], 1000, 37, 400, count_include_pad=False),
    "long at stride 1": fixed((20_000, 8), [0], 1001, 1, 500),
    "long and dilated": fixed((20_000, 8), [0], 100, 6, (3, -5), dilation=4),
    "dilated tiles": fixed((20_000, 8), [0], 100, 101, dilation=2),
    "one dilated window": fixed((2998, 8), [0], 1000, 3, dilation=3),
    "mostly padding": fixed((10, 300), [0], 50_000, 5000, 49_990, count_include_pad=False),
    "mostly padding, dilated": fixed((5, 300), [0], 50, 1001, 49_000, dilation=1000),
    "vast strides": fixed((64, 64, 3), [0, 1], 3, 8000, 8000),
    "wide border": fixed((4, 3000), [0], 4001, 1, 2000, pad_mode="reflect"),
    "vast strides over an edge": fixed((256, 256, 3), [0, 1], 3, 8000, 8000, pad_mode="edge"),
    "areas": area((3, 2000, 64), [0, 1], 2000, 7),
}


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    check_case(CASES[name], implementation="xla", poison=True)


@pytest.mark.cpu
@pytest.mark.parametrize("name", CASES)
def test_work_and_memory_follow_the_size_of_the_data(name):
    case = CASES[name]
    operands = [jax.ShapeDtypeStruct(s, "float32") for s in (case.shape, case.result_shape)]
    both = jax.jit(functools.partial(value_and_vjp, case.function("xla")))
    compiled = both.lower(*operands).compile()
    elements = math.prod(case.shape) + math.prod(case.result_shape)
    assert compiled.memory_analysis().temp_size_in_bytes <= 12 * 4 * elements
    assert compiled.cost_analysis()["flops"] <= 100 * elements


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "case",
    [
        fixed((30, 30, 3), [0, 1], 7),
        fixed((30, 30), [0, 1], 7, 2, 3, count_include_pad=False, ceil_mode=True),
        fixed((300, 300), [0, 1], 41, 1, 20, count_include_pad=False),
        fixed((30, 30), [0, 1], 7, 1, 3, pad_mode="edge"),
        adaptive((47, 53, 2), [0, 1], 5, 7),
        adaptive((49, 2), [0], 1),
        area((47, 53, 2), [0, 1], 5, 70),
    ],
    ids=str,
)
def test_exact_sums_give_exact_means(case, dtype):
    with jax.enable_x64():
        for value in 1, 255:
            assert (case.function("xla")(jnp.full(case.shape, value, dtype)) == value).all()


@pytest.mark.parametrize("shape", [(1, 31, 31, 31, 1), (1, 32, 32, 32, 3), (2, 13, 16, 16, 5)])
def test_small_global_pool_is_no_long_chain(shape):
    for value in 0.1, 0.7, 0.3333:
        y = jaxpool.adaptive_avg_pool(jnp.full(shape, value), (1, 1, 1), implementation="xla")
        np.testing.assert_allclose(y, np.float32(value), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    "case",
    [
        fixed((3, 48), [1], 25),
        fixed((3, 12, 1), [1], 9, count_include_pad=False, ceil_mode=True),
        fixed((42,), [0], 27, divisor_override=5),
    ],
    ids=str,
)
def test_values_of_the_slices_that_gpus_get(case, dtype):
    x = random_array(case.shape, dtype)
    x.flat[3] = np.nan
    assert moving_averages.can_slide(case.pooling, x)
    y = passes.forward(jnp.asarray(x), case.pooling, exact=False, form="slices")
    assert_pooled(y, case.oracle.forward, x)
