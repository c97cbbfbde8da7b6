"""On a CPU, the default leaves light windows to XLA where it fuses them with their producers."""

import random

import jax
import jax.numpy as jnp
import pytest
from geometries import DTYPES, adaptive, fixed, random_array, value_and_vjp
from meshes import check_sharded, random_sharding
from oracle import Refused, assert_pooled

import jaxpool

pytestmark = pytest.mark.cpu

SHAPE, LAST, FIRST = (2, 13, 12, 32), [1, 2], [2, 3]
HALVED = fixed(SHAPE, LAST, 2, 2)


def convolved(x):
    kernel = jnp.ones((3, 3, x.shape[-1], x.shape[-1]), x.dtype)
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
    )


def block(x):
    return jax.nn.relu(convolved(x) + 1)


def residual(x):
    skip = block(x)
    return jax.nn.relu(skip + convolved(skip))


def normalised(x):
    y = convolved(x)
    return y - y.mean()


def unchanged(x):
    """An elementwise producer that keeps every value."""
    return jnp.maximum(x, -jnp.inf)


def form(f, shape=SHAPE, dtype="float32"):
    text = jax.jit(f).lower(jax.ShapeDtypeStruct(shape, dtype)).as_text()
    marks = {"ffi": "avg_pool_forward", "window": "reduce_window", "slices": "stablehlo.slice"}
    return next((name for name, mark in marks.items() if mark in text), "reduction")


@pytest.mark.parametrize(
    "producer, case, expected",
    [
        (lambda x: x, HALVED, "ffi"),
        (lambda x: x.reshape(-1).reshape(SHAPE), HALVED, "ffi"),
        (jnp.sort, HALVED, "ffi"),
        (convolved, HALVED, "window"),
        (block, HALVED, "window"),
        (jax.jit(block), HALVED, "window"),
        (residual, HALVED, "window"),
        (lambda x: jax.nn.gelu(x @ jnp.ones((32, 32))), HALVED, "window"),
        (block, fixed(SHAPE, LAST, 6, 6), "window"),
        (block, adaptive(SHAPE, [2], 6), "window"),
        (block, fixed(SHAPE, LAST, 3, 1, 1), "ffi"),
        (block, fixed(SHAPE, LAST, 3, 2), "ffi"),
        (block, fixed(SHAPE, FIRST, 2, 2), "ffi"),
        (block, adaptive(SHAPE, LAST, 1, 1), "reduction"),
        (normalised, HALVED, "ffi"),
        (jax.nn.relu, HALVED, "slices"),
        (jax.nn.relu, fixed(SHAPE, FIRST, 2, 2, ceil_mode=True), "slices"),
        (jax.nn.relu, fixed(SHAPE, LAST, 3, 2), "slices"),
        (jnp.tanh, HALVED, "slices"),
        (jnp.tanh, fixed(SHAPE, LAST, 3, 2), "ffi"),
        (jax.nn.relu, fixed(SHAPE, LAST, 3, 1), "ffi"),
        (jax.nn.relu, fixed(SHAPE, LAST, 3, 2, 1), "ffi"),
        (jax.nn.relu, fixed(SHAPE, LAST, 2, 2, 1, pad_mode="edge"), "ffi"),
        (jax.nn.relu, adaptive(SHAPE, LAST, 5, 5), "ffi"),
        (jax.nn.relu, adaptive(SHAPE, FIRST, 1, 1), "reduction"),
    ],
)
def test_form_after_a_producer(producer, case, expected):
    assert form(lambda x: case.function()(producer(x))) == expected
    assert form(lambda x: case.function("ffi")(producer(x))) == "ffi"


def test_forms_under_transforms_and_in_half_precision():
    def network(x):
        return HALVED.function()(block(x))

    assert form(jax.vmap(network), (3, *SHAPE)) == "window"
    assert form(lambda x: jax.lax.map(network, x), (3, *SHAPE)) == "window"
    assert form(jax.value_and_grad(lambda x: network(x).sum())) == "ffi"
    assert form(lambda x: HALVED.function()(abs(x)), dtype="bfloat16") == "window"
    assert form(lambda x: HALVED.function()(abs(x)), (2, 13, 12, 3), "bfloat16") == "ffi"


@pytest.mark.parametrize(
    "producer, case, dtype, has_custom_call",
    [
        (jax.nn.relu, HALVED, "float32", False),
        (block, HALVED, "float32", False),
        (lambda x: x, HALVED, "float32", True),
        (convolved, HALVED, "float32", True),
        (jax.nn.relu, HALVED, "bfloat16", True),
        (jax.nn.relu, fixed(SHAPE, LAST, 3, 2), "float32", True),
    ],
)
def test_gradient_fuses_with_the_producers_transpose(producer, case, dtype, has_custom_call):
    step = jax.grad(lambda x: jnp.square(case.function(None)(producer(x))).sum())
    text = jax.jit(step).lower(jax.ShapeDtypeStruct(SHAPE, dtype)).as_text()
    assert ("avg_pool_backward" in text) == has_custom_call


def test_each_of_two_equal_poolings_gets_its_own_form():
    pool = HALVED.function()
    text = jax.jit(lambda x: (pool(x), pool(block(x)))).lower(random_array(SHAPE)).as_text()
    assert "avg_pool_forward" in text and "reduce_window" in text


def test_cells_left_over_put_no_slice_after_a_convolution():
    f = jax.jit(lambda x: HALVED.function()(block(x)))
    assert "stablehlo.slice" not in f.lower(random_array(SHAPE)).as_text()


def test_a_long_chain_of_shared_producers_lowers_quickly():
    def f(x):
        for _ in range(300):  # has 2**300 paths
            x = x * x
        return HALVED.function()(x)

    assert form(f) == "slices"


def light_case(rng):
    while True:
        rank = rng.choice([1, 2, 2, 3])
        shape = 2, *(rng.randint(1, 14) for _ in range(rank)), rng.choice([1, 3, 32])
        windows = [rng.choice([1, 2, 2, 3, 4]) for _ in range(rank)]
        case = fixed(shape, list(range(1, rank + 1)), 1, ceil_mode=rng.random() < 0.3)
        case.arguments |= {
            "window_shape": windows,
            "strides": [rng.choice([k, k, k, k + 1, 2]) for k in windows],
            "dilation": [rng.choice([1] * 6 + [2]) for _ in windows],
            "padding": [
                rng.choice([(0, 0), (rng.randint(-2, 2), rng.randint(-2, 2))]) for _ in windows
            ],
            "count_include_pad": rng.random() < 0.5,
            "divisor_override": rng.choice([None] * 4 + [1, -2.5]),
        }
        try:
            return case.result_shape and case
        except Refused:
            pass


@pytest.mark.parametrize("seed", range(48))
def test_random_light_windows_after_a_producer(seed):
    case, dtype = light_case(random.Random(seed)), DTYPES[seed % 4]
    contracts = seed % 3 == 0  # which would spread a NaN
    x = random_array(case.shape, dtype, poison=not contracts)
    g = random_array(case.result_shape, dtype)

    def pool(x):
        x = x @ jnp.eye(x.shape[-1], dtype=dtype) if contracts else x * jnp.ones((), dtype)
        return case.function()(x)

    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.jit(value_and_vjp, static_argnums=0)(pool, x, g)
    assert y.dtype == x.dtype
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.parametrize("window", [3, 7, 12])
def test_a_white_image_stays_white(window):
    def pool(x):
        return [jaxpool.avg_pool(y, (window,) * 2, window) for y in (abs(x), x @ jnp.eye(3))]

    for y in jax.jit(pool)(jnp.full((84, 84, 3), 255.0)):
        assert (y == 255).all()


@pytest.mark.parametrize("seed", range(12))
def test_random_mesh_after_a_producer(seed):
    rng = random.Random(seed)
    while True:
        case, sharding = random_sharding(rng)

        def pool(x, case=case):
            return case.function()(unchanged(x))

        if form(pool, case.shape) != "ffi":
            break
    check_sharded(case, sharding, pool)


def test_export_with_a_symbolic_batch():
    f = jax.jit(lambda x: HALVED.function()(unchanged(x)))
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 13, 12, c"), "float32")
    x = random_array(SHAPE)
    exported = jax.export.export(
        f, platforms=("cpu", "tpu"), disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS
    )
    assert_pooled(exported(operand).call(x), HALVED.oracle.forward, x)
