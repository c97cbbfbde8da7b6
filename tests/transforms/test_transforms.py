"""Every public function under every JAX transform, and what it compiles to."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import fixed, random_array, value_and_vjp
from jax.test_util import check_grads

import jaxpool

X = jnp.asarray(random_array((2, 30, 3)))
MASK = random_array((2, 30, 1), seed=5) > 0
FORWARD, BACKWARD = "jaxpool_avg_pool_forward_v3", "jaxpool_avg_pool_backward_v3"
close = functools.partial(np.testing.assert_allclose, atol=1e-5)

FUNCTIONS = {
    "fixed": functools.partial(
        jaxpool.avg_pool, window_shape=(3,), strides=2, padding=1, count_include_pad=False
    ),
    "adaptive": functools.partial(jaxpool.adaptive_avg_pool, output_shape=(7,)),
    "wrap": functools.partial(jaxpool.avg_pool, window_shape=(3,), padding="SAME", pad_mode="wrap"),
    "tapered": functools.partial(
        jaxpool.avg_pool,
        window_shape=(jaxpool.Window([1, 4, 2]),),
        strides=2,
        padding=1,
        count_include_pad=False,
    ),
    "area": functools.partial(jaxpool.area_resize, output_shape=(7,)),
    "weighted": functools.partial(
        jaxpool.weighted_avg_pool, weights=MASK + 0.5, window_shape=(3,), strides=2
    ),
    "masked": functools.partial(
        jaxpool.masked_avg_pool, mask=MASK, window_shape=(3,), fill_value=0
    ),
}


@pytest.fixture(params=FUNCTIONS)
def pool(request, implementation):
    return functools.partial(FUNCTIONS[request.param], implementation=implementation)


@pytest.fixture
def matrix(pool):
    """The function as a matrix, from plain calls on unit vectors."""
    jitted = jax.jit(pool)
    return np.stack(
        [np.ravel(jitted(unit.reshape(X.shape))) for unit in np.eye(X.size, dtype="f")], 1
    )


def test_eager_matches_jit(pool):
    """An eager call is one jitted call inside. With jit disabled, each operation runs alone."""
    g = random_array(jax.eval_shape(pool, X).shape, seed=3)
    expected = jax.jit(functools.partial(value_and_vjp, pool))(X, g)
    for disabled in False, True:
        with jax.disable_jit(disabled):
            found = pool(X), value_and_vjp(pool, X, g)[1]
        for actual, wanted in zip(found, expected, strict=True):
            close(actual, wanted, strict=True)


def test_check_grads(pool):
    with jax.enable_x64():
        check_grads(jax.jit(pool), (X.astype("float64"),), order=2, modes=("fwd", "rev"))


def test_derivatives(pool, matrix):
    y = pool(X)
    for jacobian in jax.jacfwd, jax.jacrev:
        close(jax.jit(jacobian(pool))(X).reshape(matrix.shape), matrix)
    close(jax.linear_transpose(pool, X)(y)[0].ravel(), matrix.T @ y.ravel())
    hessian = jax.jit(jax.hessian(lambda x: (pool(x) ** 2).sum() / 2))(X)
    close(hessian.reshape(X.size, X.size), matrix.T @ matrix)


@pytest.mark.parametrize("axis", range(4))
def test_vmap_over_any_axis(pool, axis):
    def both(x):
        return value_and_vjp(pool, x, pool(x))

    items = [X, X**2]
    batched = jax.jit(jax.vmap(both, axis, axis))(jnp.stack(items, axis))
    for actual, *expected in zip(batched, *map(jax.jit(both), items), strict=True):
        close(actual, np.stack(expected, axis))


def test_vmap_that_leaves_the_operand_alone(pool):
    close(jax.vmap(lambda k: k * pool(X), axis_name="i")(jnp.ones(2))[1], pool(X))


def test_scan_and_checkpoint(pool):
    def step(total, k):
        return total + jnp.sin(pool(k * X)).sum(), None

    def unrolled(ks):
        return sum(step(0, k)[0] for k in ks)

    def scanned(ks):
        return jax.lax.scan(jax.checkpoint(step), jnp.float32(0), ks)[0]

    ks = jnp.arange(3.0)
    close(jax.jit(jax.grad(scanned))(ks), jax.jit(jax.grad(unrolled))(ks), rtol=1e-5)


def test_complex_gradient(implementation):
    pool = functools.partial(FUNCTIONS["fixed"], implementation=implementation)
    with jax.enable_x64():
        check_grads(pool, (X.astype("complex128") * (1 + 2j),), order=2)


def test_vjp_saves_nothing():
    _, vjp = jax.vjp(FUNCTIONS["fixed"], X)
    assert not [leaf for leaf in jax.tree.leaves(vjp) if isinstance(leaf, jax.Array)]


@pytest.mark.cpu
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("implementation", [None, "ffi", "xla"])
def test_compiled_programs_hold_the_custom_calls(name, implementation):
    pool = functools.partial(FUNCTIONS[name], implementation=implementation)
    forward = jax.jit(pool).lower(X).compile().as_text()
    backward = jax.jit(jax.grad(lambda x: pool(x).sum())).lower(X).compile().as_text()
    targets = FORWARD, BACKWARD
    if name in ("weighted", "masked"):
        targets = "jaxpool_weighted_pool_forward", "jaxpool_weighted_pool_backward"
    assert (targets[0] in forward) == (targets[1] in backward) == (implementation != "xla")


@pytest.mark.cpu
@pytest.mark.parametrize("implementation", [None, "ffi"])
def test_gradient_of_a_global_pool_is_left_to_xla(implementation):
    def gated(x):
        return (x * jaxpool.adaptive_avg_pool(x, (1,), implementation=implementation)).sum()

    text = jax.jit(jax.grad(gated)).lower(X).compile().as_text()
    assert FORWARD in text
    assert (BACKWARD in text) == (implementation == "ffi")
    close(jax.grad(gated)(X), jnp.broadcast_to(2 * X.mean(1, keepdims=True), X.shape))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "complex64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_eager_call_is_one_cached_program(name, dtype, caplog):
    x = np.ones((2, 30, 3), dtype)
    jax.clear_caches()
    with jax.log_compiles():
        for _ in range(2):
            FUNCTIONS[name](x)
    assert sum("Finished XLA compilation" in message for message in caplog.messages) == 1


@pytest.mark.parametrize("axes", [(1, 2), (2, 3), (0, 3)])
def test_no_layout_or_vmap_copies_the_input(axes):
    pool = jax.vmap(fixed((4, 5, 6, 7), axes, 3, 2, 1).function(), 2, 2)
    compiled = jax.jit(pool).lower(jnp.ones((4, 5, 9, 6, 7))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


def test_platform_without_a_kernel():
    def lower(implementation):
        pool = functools.partial(FUNCTIONS["fixed"], implementation=implementation)
        return jax.jit(pool).trace(X).lower(lowering_platforms=("tpu",)).as_text()

    assert "reduce_window" in lower(None)
    assert "custom_call" not in lower(None)
    with pytest.raises(ValueError, match="no custom call for tpu"):
        lower("ffi")


@pytest.mark.parametrize(
    "pool",
    [
        functools.partial(
            jaxpool.avg_pool, window_shape=(15, 15), padding="SAME", count_include_pad=False
        ),
        functools.partial(jaxpool.adaptive_avg_pool, output_shape=(97, 89)),
    ],
)
def test_program_does_not_grow_with_the_image(pool, implementation):
    """Compiling slows down through large constants, whether written out or folded."""

    def largest_constant(side):
        f = jax.value_and_grad(lambda x: (pool(x, implementation=implementation) ** 2).sum())
        compiled = jax.jit(f).lower(jax.ShapeDtypeStruct((1, side, side, 1), "float32")).compile()
        shapes = re.findall(r"\[([\d,]*)\]\S* constant\(", compiled.as_text())
        return max(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)

    assert largest_constant(8192) <= 8192


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    "other",
    [
        lambda x: x.transpose(2, 1, 0),
        lambda x: x.reshape(x.shape[::-1]),
        lambda x: x[::-1, 1::2, :3],
        lambda x: jnp.broadcast_to(x[:, :, :1], (*x.shape[:2], 5)),
        lambda x: x[np.array([3, 0, 0, 2])],
    ],
    ids=["transpose", "reshape", "slice", "expand", "index"],
)
def test_composes_with_changes_of_shape(other, side, implementation):
    def chain(pool):
        f = (lambda x: pool(other(x))) if side == "before" else (lambda x: other(pool(x)))
        return jax.jit(jax.value_and_grad(lambda x: jnp.sin(f(x)).sum()))(random_array((4, 8, 6)))

    def plain(x):
        return (x[:-1, :-1] + x[1:, :-1] + x[:-1, 1:] + x[1:, 1:]) / 4

    ours = functools.partial(jaxpool.avg_pool, window_shape=(2, 2), implementation=implementation)
    for actual, expected in zip(chain(ours), chain(plain), strict=True):
        close(actual, expected, rtol=1e-5)
