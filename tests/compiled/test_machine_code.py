"""nvcc's sm_90 code gives the oracle's values in the estimate's interpreter, which checks both."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import adaptive, fixed, random_array
from oracle import assert_pooled

from benchmarks.gpu import estimate, sass

CASES = [
    fixed((2, 9, 9, 32), [1, 2], 3, 1, 1, count_include_pad=False),
    fixed((2, 9, 9, 16), [1, 2], 3, 2, 1),
    fixed((1, 5, 6, 7, 8), [1, 2, 3], 2, 2, ceil_mode=True),
    adaptive((2, 10, 10, 8), [1, 2], 7, 7),
    fixed((2, 9, 9, 33), [1, 2], 3, 2, 1),
    fixed((1, 3, 40, 44), [2, 3], 5, 3),
    adaptive((3, 5, 30, 41), [2, 3], 17, 23),
    adaptive((2, 30, 14, 14), [2, 3], 1, 1),
    fixed((1, 50, 60, 3), [1, 2], 11, 1, 5, count_include_pad=False),
    fixed((1, 30, 40, 4), [1, 2], 19, 1, 9),
    fixed((2, 5, 14, 15), [2, 3], 3, 1, 1, count_include_pad=False),
    fixed((5, 9, 1, 1), [1, 2], 3, 1, (1, 4)),
    fixed((1, 4, 9, 10, 3), [1, 2, 3], 3),
    fixed((2, 900, 3), [1], 40, 3),
    fixed((2, 200, 12), [1], 7, 2, dilation=3),
    adaptive((264, 7, 2048), [1], 1),  # long strips, in bfloat16
]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_values(case, backward, dtype):
    f, oracle = case.function("ffi"), case.oracle.backward if backward else case.oracle.forward
    shape, result_shape = (case.shape, case.result_shape)[:: -1 if backward else 1]
    if backward:
        f = jax.linear_transpose(f, jax.ShapeDtypeStruct(case.shape, dtype))
    (plan,) = estimate.launches(f, shape, dtype)

    x, y = random_array(shape, dtype), np.full(result_shape, 1e30, jnp.dtype(dtype))
    gap = bytes(-x.nbytes % 256)
    memory = np.frombuffer(x.tobytes() + gap + y.tobytes(), np.uint8).copy()
    launch = sass.Launch(plan, range(plan["blocks"]), x.nbytes + len(gap), memory)
    launch.run(estimate.kernel(plan["kernel"], dtype).code)
    assert_pooled(memory[-y.nbytes :].view(y.dtype).reshape(y.shape), oracle, x)
