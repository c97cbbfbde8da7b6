"""The CUDA module. The cases are few and small, since compute-sanitizer runs them too."""

import importlib.util

import jax
import pytest
from geometries import adaptive, check_case, fixed, value_and_vjp

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("jaxpool._cuda"), reason="CUDA is not built"
)

CASES = {
    "gather": fixed((2, 9, 9, 32), [1, 2], 2, 2, ceil_mode=True),
    "strip": fixed((2, 9, 9, 33), [1, 2], 3, 1, 1, count_include_pad=False),
    "rows": adaptive((3, 5, 30, 41), [2, 3], 17, 23),
    "reduce": adaptive((2, 3, 60, 70), [2, 3], 1, 1),
    "any rank": fixed((3, 4, 3, 4), [0, 1, 2, 3], 2),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CASES)
def test_each_kernel(name, dtype):
    check_case(CASES[name], dtype, "ffi", poison=True)


def test_cuda_programs_hold_the_custom_calls():
    pool = CASES["strip"].function()
    both = jax.jit(lambda x: value_and_vjp(pool, x, pool(x)))
    traced = both.trace(jax.ShapeDtypeStruct(CASES["strip"].shape, "float32"))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "@jaxpool_avg_pool_forward_v2" in text
    assert "@jaxpool_avg_pool_backward_v2" in text
    assert "reduce_window" not in text
