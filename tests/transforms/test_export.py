"""`jax.export`: round trips, and artifacts that earlier releases wrote."""

import pathlib

import jax
import numpy as np
import pytest
from geometries import adaptive, area, fixed, random_array, random_bytes, tapered, value_and_vjp
from jax import export
from oracle import assert_pooled, quantized

import jaxpool

SHAPE = (3, 9, 20, 2)
CASES = {
    "fixed": fixed(SHAPE, [1, 2], 3, 2, (2, 1), 2, ceil_mode=True, count_include_pad=False),
    "sum": fixed(SHAPE, [2], 18, 1, 1, divisor_override=-2.5),
    "adaptive": adaptive(SHAPE, [1, 2], 4, 5),
    "borders": fixed(SHAPE, [1, 2], 3, 1, 2, pad_mode=["edge", "reflect"]),
    "more_borders": fixed(SHAPE, [1, 2], 3, 2, (1, 2), pad_mode=["symmetric", "wrap"]),
    "area": area(SHAPE, [1, 2], 4, 7),
}
STORED = [(1, "fixed"), (1, "sum"), (1, "adaptive"), *((2, name) for name in CASES)]
CASES |= {
    "taps": tapered(
        SHAPE,
        [1, 2],
        jaxpool.Window([1, 0, 5, 2]),
        2,
        (2, 1),
        count_include_pad=False,
        pad_mode=["constant", "reflect"],
    ),
    "taps_and_box": fixed(
        SHAPE, [1, 2], 3, 1, 1, window_shape=[3, jaxpool.Window([3, 6, 1])], divisor_override=7
    ),
}
STORED += [(3, name) for name in CASES]
QUANTIZED = fixed(SHAPE, [1, 2], 2, 2, 1)


def pool_bytes(q):
    rounded = jaxpool.quantized_avg_pool(q, **QUANTIZED.arguments, zero_point=-3, ties="away")
    return rounded, QUANTIZED.function()(q)


def stored(name):
    """Never regenerate these: they stand for what users have stored. A new format adds files."""
    return bytearray((pathlib.Path(__file__).parents[1] / f"data/export_{name}.bin").read_bytes())


def serialized(f, shape="batch, 9, 20, 2", dtype="float32", **options):
    operand = jax.ShapeDtypeStruct(export.symbolic_shape(shape), dtype)
    exported = export.export(jax.jit(f), disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS, **options)
    return exported(operand).serialize(vjp_order=int(dtype == "float32"))


def check_artifact(artifact, case):
    x, g = random_array(case.shape), random_array(case.result_shape)
    y, dx = value_and_vjp(export.deserialize(bytearray(artifact)).call, x, g)
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("shape", ["3, 9, 20, 2", "batch, 9, 20, channels"])
def test_round_trip_for_several_platforms(name, shape):
    artifact = serialized(CASES[name].function(), shape, platforms=("cpu", "cuda", "tpu"))
    assert "jaxpool_avg_pool_forward_v3" in export.deserialize(artifact).mlir_module()
    check_artifact(artifact, CASES[name])


def test_borders_and_masks_with_a_symbolic_batch(implementation):
    def f(x):
        return jaxpool.masked_avg_pool(
            x,
            x[..., :1] > 0,
            (2, 2),
            padding=1,
            pad_mode="reflect",
            fill_value=0,
            implementation=implementation,
        )

    x = random_array(SHAPE)
    call = export.deserialize(serialized(f)).call
    for actual, expected in zip(
        value_and_vjp(call, x, f(x)), value_and_vjp(f, x, f(x)), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.cpu
@pytest.mark.parametrize("version, name", STORED)
def test_stored_artifact(version, name):
    artifact = stored(f"v{version}_{name}")
    gradient = export.deserialize(artifact).vjp().mlir_module()
    assert f"jaxpool_avg_pool_backward_v{version}" in gradient
    check_artifact(artifact, CASES[name])


@pytest.mark.cpu
def test_version_1_artifact_is_exported_again_within_a_new_program():
    old = export.deserialize(stored("v1_fixed")).call
    check_artifact(serialized(lambda x: old(x) * 1), CASES["fixed"])


@pytest.mark.cpu
@pytest.mark.parametrize("shape", ["v2_bytes", "v3_bytes", "batch, 9, 20, 2", "batch, h, w + 1, 2"])
def test_8_bit_artifact(shape):
    platforms = "cpu", "cuda", "tpu"
    artifact = (
        stored(shape)
        if shape.endswith("bytes")
        else serialized(pool_bytes, shape, "int8", platforms=platforms)
    )
    q, exported = random_bytes(SHAPE, "int8"), export.deserialize(artifact)
    assert "ties_away" in exported.mlir_module()
    rounded, means = exported.call(q)
    np.testing.assert_array_equal(rounded, quantized(q, -3, "away", **QUANTIZED.arguments))
    assert_pooled(means, QUANTIZED.oracle.forward, q)


@pytest.mark.parametrize("name", ["borders", "more_borders", "area", "taps", "taps_and_box"])
def test_symbolic_pooled_sizes(name, implementation):
    check_artifact(serialized(CASES[name].function(implementation), "b, h, w, 2"), CASES[name])


def test_xla_artifact_runs_without_jaxpool(run_python, tmp_path):
    (tmp_path / "artifact").write_bytes(serialized(CASES["adaptive"].function("xla")))
    printed = run_python(f"""
        import sys, jax
        call = jax.export.deserialize(bytearray(open("artifact", "rb").read())).call
        value, gradient = jax.value_and_grad(lambda x: call(x).sum())(jax.numpy.ones({SHAPE}))
        print(round(value.item()), round(gradient.sum().item()), "jaxpool" in sys.modules)
    """)
    assert printed.split() == ["120", "120", "False"]
