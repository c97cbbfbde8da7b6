"""`jax.export`: round trips, and artifacts that earlier releases wrote."""

import pathlib

import jax
import numpy as np
import pytest
from geometries import adaptive, fixed, random_array, value_and_vjp
from jax import export
from oracle import assert_pooled

import jaxpool

SHAPE = (3, 9, 20, 2)
CASES = {
    "fixed": fixed(SHAPE, [1, 2], 3, 2, (2, 1), 2, ceil_mode=True, count_include_pad=False),
    "sum": fixed(SHAPE, [2], 18, 1, 1, divisor_override=-2.5),
    "adaptive": adaptive(SHAPE, [1, 2], 4, 5),
}


def serialized(f, shape="batch, 9, 20, 2", **options):
    operand = jax.ShapeDtypeStruct(export.symbolic_shape(shape), "float32")
    exported = export.export(jax.jit(f), disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS, **options)
    return exported(operand).serialize(vjp_order=1)


def check_artifact(artifact, case):
    x, g = random_array(case.shape), random_array(case.result_shape)
    y, dx = value_and_vjp(export.deserialize(bytearray(artifact)).call, x, g)
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("shape", ["3, 9, 20, 2", "batch, 9, 20, channels"])
def test_round_trip_for_several_platforms(name, shape):
    artifact = serialized(CASES[name].function(), shape, platforms=("cpu", "cuda", "tpu"))
    assert "jaxpool_avg_pool_forward_v1" in export.deserialize(artifact).mlir_module()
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
@pytest.mark.parametrize("name", CASES)
def test_stored_artifact(name):
    """Never regenerate these: they stand for what users have stored. A new format adds files."""
    artifact = (pathlib.Path(__file__).parent / f"data/export_v1_{name}.bin").read_bytes()
    assert (
        "jaxpool_avg_pool_backward_v1"
        in export.deserialize(bytearray(artifact)).vjp().mlir_module()
    )
    check_artifact(artifact, CASES[name])


def test_xla_artifact_runs_without_jaxpool(run_python, tmp_path):
    (tmp_path / "artifact").write_bytes(serialized(CASES["adaptive"].function("xla")))
    printed = run_python(f"""
        import sys, jax
        call = jax.export.deserialize(bytearray(open("artifact", "rb").read())).call
        value, gradient = jax.value_and_grad(lambda x: call(x).sum())(jax.numpy.ones({SHAPE}))
        print(round(value.item()), round(gradient.sum().item()), "jaxpool" in sys.modules)
    """)
    assert printed.split() == ["120", "120", "False"]
