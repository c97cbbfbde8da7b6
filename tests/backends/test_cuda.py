"""The CUDA module: its plans and its lowering anywhere, and its values on a GPU."""

import importlib.util

import jax
import numpy as np
import pytest
from geometries import adaptive, check_case, fixed, random_array, random_case, value_and_vjp
from oracle import assert_pooled

import jaxpool
from jaxpool._lowering.cuda import staging
from jaxpool._native import handlers

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("jaxpool._cuda"), reason="CUDA is not built"
)
HAS_GPU = jax.default_backend() == "gpu"

# By the kernel or the pass that each needs.
CASES = {
    "strips": fixed((2, 9, 9, 32), [1, 2], 3, 1, 1, count_include_pad=False),
    "unrolled": fixed((2, 9, 9, 33), [1, 2], 5, 1, 1),
    "divide": adaptive((3, 5, 30, 41), [2, 3], 17, 23),
    "loop": adaptive((2, 3, 14, 14), [2, 3], 1, 1),
    "rolling 3x3": fixed((2, 5, 14, 15), [2, 3], 3, 1, 2, count_include_pad=False),
    "register scan": fixed((2, 70, 90, 3), [1, 2], 11, 1, 5),
    "scan": fixed((2, 50, 60, 1), [1, 2], 19, 1, 9),
    "strided scan": fixed((2, 900, 3), [1], 40, 3),
    "tile of doubles": fixed((2, 900, 3), [1], 400),
}
LONG_STRIPS = adaptive((528, 3, 3, 2048), [1, 2], 1, 1)
# With the number of custom calls that they take going forward.
STAGED = [
    (adaptive((1, 112, 112, 32), [1, 2], 1, 1), 2),
    (adaptive((2, 3, 200, 199), [2, 3], 1, 1), 3),
    (fixed((2, 30, 30, 3), [1, 2], 33, 33, (1, 2)), 2),
    (fixed((1, 300, 300, 1), [1, 2], 127), 2),
    (fixed((1, 300, 300, 1), [1, 2], 127, 1, 63, count_include_pad=False), 2),
    (adaptive((1, 400, 401, 1), [1, 2], 2, 3), 2),
    (fixed((3, 4, 3, 4), [0, 1, 2, 3], 3, 1, 1), 4),
]


def exported_for_cuda(f, *operands):
    checks = *jaxpool.EXPORT_DISABLED_CHECKS, jax.export.DisabledSafetyCheck.platform()
    return jax.export.export(jax.jit(f), platforms=["cuda"], disabled_checks=checks)(*operands)


def custom_calls(f, shape, dtype="float32"):
    return (
        exported_for_cuda(f, jax.ShapeDtypeStruct(shape, dtype))
        .mlir_module()
        .count("custom_call @jaxpool")
    )


def check_lowering(case, dtype):
    """Without a GPU the CPU's handlers serve the calls, so that only the lowering is checked."""
    x, g = random_array(case.shape, dtype), random_array(case.result_shape, dtype, 1)
    y, dx = exported_for_cuda(lambda x, g: value_and_vjp(case.function("ffi"), x, g), x, g).call(
        x, g
    )
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_planned_as_named(name):
    case = CASES[name]
    plan = staging.describe(case.pooling, case.shape, np.dtype("float32"), backward=False)
    assert name in (plan["kernel"], *plan["passes"])
    assert custom_calls(case.function(), case.shape) == 1


def test_a_head_with_a_large_batch_takes_strips():
    for case, kernel in (
        (adaptive((8, 3, 3, 2048), [1, 2], 1, 1), "tile of floats"),
        (LONG_STRIPS, "strips"),
    ):
        dtype = np.dtype(jax.numpy.bfloat16)
        plan = staging.describe(case.pooling, case.shape, dtype, backward=False)
        assert plan["kernel"] == kernel


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "case", [*CASES.values(), LONG_STRIPS, *(case for case, _ in STAGED)], ids=str
)
def test_values_on_a_gpu(case, dtype):
    check_case(case, dtype, "ffi", poison=True)


@pytest.mark.parametrize("case, calls", STAGED, ids=str)
def test_stages(case, calls):
    assert custom_calls(case.function(), case.shape) == calls
    for dtype in "float32", "bfloat16":
        check_lowering(case, dtype)


@pytest.mark.parametrize("seed", range(30))
def test_random_lowering(seed):
    check_lowering(random_case(seed, 50_000), ["float32", "bfloat16"][seed % 2])


@pytest.mark.parametrize(
    "case",
    [
        adaptive((1, 191, 193, 1), [1, 2], 1, 1),
        adaptive((1, 400, 401, 1), [1, 2], 2, 3),
        fixed((1, 200, 200, 3), [1, 2], 63, 1, 31, count_include_pad=False),
    ],
    ids=str,
)
def test_stages_divide_once(case):
    assert custom_calls(case.function(), case.shape) > 1
    x = np.full(case.shape, 255, np.float32)
    np.testing.assert_array_equal(exported_for_cuda(case.function(), x).call(x), 255)


def test_stages_with_a_symbolic_batch():
    pool = STAGED[0][0].function()
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 112, 112, 32"), "float32")
    x = random_array((3, 112, 112, 32))
    np.testing.assert_allclose(exported_for_cuda(pool, operand).call(x), pool(x), atol=1e-6)


@pytest.mark.parametrize(
    "case, dtype",
    [
        (fixed((2, 8, 56, 56), [2, 3], 2, 2), "float32"),
        (fixed((2, 30_000, 1), [1], 9000), "float32"),
        (fixed((2, 3000, 1), [1], 300, dilation=2), "float32"),
        (adaptive((1, 112, 112, 32), [1, 2], 1, 1), "bfloat16"),
    ],
    ids=str,
)
def test_what_the_kernels_do_badly_is_left_to_xla(case, dtype):
    assert custom_calls(case.function(), case.shape, dtype) == 0
    assert custom_calls(case.function("ffi"), case.shape, dtype) > 0


@pytest.mark.parametrize(
    "case, dtype, calls",
    [
        (fixed((2, 56, 56, 64), [1, 2], 2, 2), "float32", 0),
        (fixed((2, 56, 56, 64), [1, 2], 2, 2), "bfloat16", 1),
        (fixed((2, 56, 56, 64), [1, 2], 3, 2, 1), "float32", 1),
        (fixed((2, 56, 56, 64), [1, 2], 3, 2, 1), "bfloat16", 2),
        (fixed((2, 8, 35, 35), [2, 3], 3, 1, 1), "float32", 2),
        (fixed((2, 8192, 1), [1], 4, 2, 2), "bfloat16", 0),
    ],
    ids=str,
)
def test_each_direction_gets_the_faster_implementation(case, dtype, calls):
    def both(x):
        return value_and_vjp(case.function(), x, jax.numpy.ones(case.result_shape, dtype))

    assert custom_calls(both, case.shape, dtype) == calls


def test_kernels_load_or_the_error_names_the_remedy():
    error = handlers.MODULES["cuda"].loading_error()
    assert error == "" if HAS_GPU else "Install an NVIDIA driver that supports it" in error


def test_a_card_with_no_code_gets_its_own_remedy():
    no_kernel_image = 209
    assert "CMAKE_CUDA_ARCHITECTURES" in handlers.MODULES["cuda"].message_of(no_kernel_image)


def test_the_handlers_have_a_stage_that_loads_the_kernels():
    module = handlers.MODULES["cuda"]
    assert module.forward.keys() == module.backward.keys() == {"initialize", "execute"}
