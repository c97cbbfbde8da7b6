"""`var_pool` and `cov_pool` under derivatives, `vmap`, meshes and export."""

import functools
import math
import pathlib
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import Case, fixed, random_array, tapered, with_random_taps
from jax import export
from jax.test_util import check_grads
from meshes import random_sharding
from moments import check_moments, function_of
from oracle import Refused

import jaxpool

CASE = tapered(
    (2, 6, 7),
    [1, 2],
    jaxpool.Window([1, 3, 2]),
    1,
    1,
    count_include_pad=False,
    pad_mode=["constant", "reflect"],
)
X, Y = (random_array(CASE.shape, seed=i) for i in range(2))


def plain_moments(x, y):
    pool = CASE.function()
    a, b = pool(x), pool(y)
    return a, b, pool(x * x) - a * a, pool(y * y) - b * b, pool(x * y) - a * b


def assert_all_close(found, wanted):
    for a, b in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        np.testing.assert_allclose(a, b, atol=3e-5, rtol=1e-4)


def loss_of(f):
    return lambda x, y: sum(jnp.sin(m * k).sum() for k, m in enumerate(f(x, y), 1))


@pytest.mark.parametrize("count, implementation", [(1, "ffi"), (2, "ffi"), (1, "xla")])
def test_check_grads(count, implementation):
    with jax.enable_x64():
        inputs = [a.astype("float64") for a in (X, Y)[:count]]
        check_grads(
            jax.jit(function_of(CASE, implementation, ddof=1)),
            inputs,
            order=2,
            modes=("fwd", "rev"),
        )


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
@pytest.mark.parametrize("used", [[0], [2], [4], [1, 3], [0, 1, 2, 3, 4]], ids=str)
def test_gradient_of_any_moments_in_any_inputs(argnums, used):
    def gradient(f):
        return jax.jit(jax.grad(loss_of(lambda x, y: [f(x, y)[m] for m in used]), argnums))

    assert_all_close(gradient(function_of(CASE))(X, Y), gradient(plain_moments)(X, Y))


def test_unused_moments_in_xla():
    def gradient(f):
        return jax.jit(jax.grad(lambda x, y: f(x, y)[0].sum() + f(x, y)[3].sum(), (0, 1)))(X, Y)

    assert_all_close(gradient(function_of(CASE, "xla")), gradient(plain_moments))


def test_hessian_and_the_transpose_of_a_vjp():
    def both(f):
        _, vjp = jax.vjp(lambda x: f(x, Y)[2] + f(x, Y)[4], X)
        return jax.hessian(loss_of(f))(X, Y), jax.linear_transpose(vjp, X)((Y,))

    assert_all_close(
        *(jax.jit(functools.partial(both, f))() for f in (function_of(CASE), plain_moments))
    )


@pytest.mark.cpu
@pytest.mark.parametrize("argnums", [0, (0, 1)])
def test_each_direction_is_one_custom_call(argnums):
    f = function_of(CASE)
    step = jax.jit(jax.grad(loss_of(f), argnums)).lower(X, Y).compile().as_text()
    assert step.count("custom_call_target") == 2
    for ddof in 0, 1:
        big = jax.ShapeDtypeStruct((2, 600, 700), "float32")
        compiled = jax.jit(function_of(CASE, ddof=ddof)).lower(big, big).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < big.size


@pytest.mark.parametrize("in_axes", [(0, 0), (2, None), (None, 3), (1, 3)], ids=str)
def test_vmap(in_axes):
    x, y = (
        a if axis is None else np.stack([a, a * a, -a], axis)
        for a, axis in zip((X, Y), in_axes, strict=True)
    )

    def both(f):
        batched = jax.vmap(f, in_axes)
        return jax.vmap(jax.grad(loss_of(f), (0, 1)), in_axes)(x, y), jax.grad(
            loss_of(batched), (0, 1)
        )(x, y)

    assert_all_close(
        *(jax.jit(functools.partial(both, f))() for f in (function_of(CASE), plain_moments))
    )


def test_scan_and_checkpoint():
    def gradient(f):
        step = jax.checkpoint(lambda x, _: (f(x, Y)[4] + x, None))
        return jax.grad(lambda x: jax.lax.scan(step, x, length=2)[0].sum())(X)

    assert_all_close(gradient(function_of(CASE)), gradient(plain_moments))


def random_sharded_case(rng):
    while True:
        case, sharding = random_sharding(rng)
        try:
            if "window_shape" in case.arguments:
                case = Case(case.shape, case.arguments | {"divisor_override": None})
                if math.prod(case.arguments["window_shape"]) * math.prod(case.result_shape) < 1e6:
                    return (with_random_taps(case, rng) if rng.random() < 0.3 else case), sharding
        except Refused:
            pass


@pytest.mark.cpu
@pytest.mark.parametrize("seed", range(16))
def test_random_mesh(seed):
    rng = random.Random(seed)
    case, sharding = random_sharded_case(rng)
    print(case, sharding)

    def on_the_mesh(f):
        def run(inputs, cotangents):
            like = jax.typeof(function_of(case)(inputs[0]).mean).sharding
            return f(
                inputs, jax.reshard(cotangents, like) if sharding.mesh.explicit_axes else cotangents
            )

        def compiled(inputs, cotangents):
            with jax.set_mesh(sharding.mesh):
                return jax.jit(run)(jax.device_put(inputs, sharding), cotangents)

        return compiled

    check_moments(
        case, rng.randint(1, 2), "float32", rng.choice([None] * 5 + ["xla"]), rng, on_the_mesh
    )


@pytest.mark.cpu
@pytest.mark.parametrize(
    "kind, spec, collective",
    [
        ("Explicit", jax.P("d"), None),
        ("Explicit", jax.P(None, "d"), "collective-permute"),
        ("Auto", jax.P("d"), None),
        ("Auto", jax.P(None, None, "d"), None),
        ("Manual", jax.P("d"), None),
    ],
    ids=str,
)
def test_shards_get_the_custom_call(kind, spec, collective):
    case = fixed((4, 16, 8), [1], 3, 1, 1)
    x, y, f = random_array(case.shape), random_array(case.shape[1:], seed=1), function_of(case)
    wanted = jax.grad(loss_of(f), (0, 1))(x, y)
    axis_type = jax.sharding.AxisType["Auto" if kind == "Auto" else "Explicit"]
    with jax.set_mesh(jax.make_mesh((4,), ("d",), axis_types=(axis_type,))):
        f = jax.shard_map(f, in_specs=(spec, jax.P()), out_specs=spec) if kind == "Manual" else f
        x = jax.device_put(x, spec)
        step = jax.jit(jax.grad(loss_of(f), (0, 1))).lower(x, y).compile()
        assert_all_close(step(x, y), wanted)
        text = jax.jit(jax.grad(loss_of(f))).lower(x, y).compile().as_text()
    assert "jaxpool_moments_forward" in text
    assert "all-gather" not in text
    assert ("collective-permute" in text) == bool(collective)
    assert collective or "jaxpool_moments_backward" in text


def serialized(f, shape, **options):
    operand = jax.ShapeDtypeStruct(export.symbolic_shape(shape), "float32")
    exported = export.export(
        jax.jit(lambda *x: [*f(*x)]), disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS, **options
    )
    return exported(operand, operand).serialize(vjp_order=1)


def check_artifact(artifact, f):
    call = export.deserialize(bytearray(artifact)).call
    assert_all_close(*((g(X, Y), jax.grad(loss_of(g), (0, 1))(X, Y)) for g in (call, f)))


@pytest.mark.parametrize("shape", ["2, 6, 7", "batch, h + 2, w + 2"])
def test_export_for_several_platforms(shape):
    artifact = serialized(function_of(CASE), shape, platforms=("cpu", "tpu"))
    assert "jaxpool_moments_forward_v3" in export.deserialize(artifact).mlir_module()
    check_artifact(artifact, plain_moments)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: jaxpool.cov_pool(x, y, 3, 2, "SAME", False, axes=1, ddof=1),
        lambda x, y: jaxpool.cov_pool(x, y, x.shape[1:], axes=(1, 2), ddof=1),
        lambda x, y: jaxpool.cov_pool(x, y, 50, 1, "CAUSAL", axes=2, implementation="xla"),
    ],
)
def test_export_with_windows_that_depend_on_the_size(f):
    check_artifact(serialized(f, "batch, h + 2, w + 2"), f)


@pytest.mark.cpu
def test_stored_artifact():
    """Never regenerate this file: it stands for what users have stored."""
    check_artifact(
        (pathlib.Path(__file__).parents[1] / "data/export_v3_moments.bin").read_bytes(),
        plain_moments,
    )
