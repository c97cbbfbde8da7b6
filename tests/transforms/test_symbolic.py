"""Exported programs whose pooled sizes are symbolic, run at several sizes."""

import functools
import random

import jax
import numpy as np
import pytest
from geometries import Case, adaptive, fixed, random_array, tapered, value_and_vjp
from jax import export
from oracle import Refused, assert_pooled

import jaxpool


def exported(f, shape, dtype="float32"):
    operand = jax.ShapeDtypeStruct(export.symbolic_shape(shape), dtype)
    program = export.export(jax.jit(f), disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS)(operand)
    return export.deserialize(program.serialize(vjp_order=1))


def check(program, case, dtype="float32"):
    x, g = random_array(case.shape, dtype, 1), random_array(case.result_shape, dtype, 2)
    y, dx = jax.jit(functools.partial(value_and_vjp, program.call))(x, g)
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)


@pytest.mark.parametrize("implementation", [None, "ffi", "xla"])
@pytest.mark.parametrize(
    "shape, make, sizes",
    [
        ("b, 2*h, 2*w, 8", lambda s: fixed(s, [1, 2], 2, 2), [(1, 2, 2, 8), (3, 6, 10, 8)]),
        ("b, t, 384", lambda s: adaptive(s, [1], 1), [(2, 1, 384), (1, 77, 384)]),
        ("b, t, 3", lambda s: fixed(s, [1], s[1]), [(2, 1, 3), (1, 77, 3)]),
        ("t + 1, 3", lambda s: fixed(s, [0], s[0] // 2, s[0] // 2), [(8, 3), (41, 3)]),
        ("7*h, w", lambda s: adaptive(s, [0, 1], 7, 5), [(7, 3), (28, 44)]),
        ("t, 2", lambda s: adaptive(s, [0], (2 * s[0] + 2) // 3), [(10, 2), (100_000, 2)]),
    ],
    ids=["2x2", "global", "whole axis", "halves", "adaptive", "two thirds"],
)
def test_common_exports(shape, make, sizes, implementation):
    program = exported(lambda x: make(x.shape).function(implementation)(x), shape)
    assert ("jaxpool_avg_pool" in program.mlir_module()) == (implementation != "xla")
    for size in sizes:
        check(program, make(size))


def test_symbolic_overlapping_windows_have_no_custom_call():
    def pool(x, implementation=None):
        return fixed(x.shape, [0], x.shape[0] - 3, 2).function(implementation)(x)

    check(exported(pool, "t + 3, 2"), fixed((12, 2), [0], 9, 2))
    with pytest.raises(ValueError, match="no custom call for a symbolic window"):
        exported(functools.partial(pool, implementation="ffi"), "t + 3, 2")


def test_symbolic_divisors_that_may_be_zero_are_refused():
    with pytest.raises(ValueError, match=r"strides=.* is symbolic, and may be 0"):
        exported(lambda x: jaxpool.avg_pool(x, (2,), (x.shape[0] // 2,)), "t, 2")
    with pytest.raises(ValueError, match=r"output_shape=.* is symbolic, and may be 0"):
        exported(lambda x: jaxpool.adaptive_avg_pool(x, (x.shape[0] // 2,)), "t, 2")


def named_padding(name, n, k, s, d):
    extent = (k - 1) * d + 1
    total = max((n - 1) // s * s + extent - n, 0)
    low = {"SAME": total // 2, "SAME_LOWER": total - total // 2}[name]
    return low, total - low


@pytest.mark.parametrize("seed", range(24))
def test_random_arguments(seed):
    rng = random.Random(seed)
    rank = rng.randint(1, 2)
    window = [rng.choice([1, 2, 3, 4, 7, 40]) for _ in range(rank)]
    mode = rng.choice(["constant"] * 4 + ["edge", "reflect", "symmetric", "wrap"])
    arguments = {
        "axes": range(rank),
        "window_shape": window,
        "strides": [rng.choice([1, 2, 3, k]) for k in window],
        "dilation": [rng.choice([1, 1, 2]) for _ in window],
        "ceil_mode": rng.random() < 0.3,
        "pad_mode": mode,
        "count_include_pad": mode != "constant" or rng.random() < 0.5,
    }
    pairs = [(rng.randint(-1, k - 1), rng.randint(0, k - 1)) for k in window]
    padding, dtype = rng.choice(["SAME", "SAME_LOWER", pairs]), rng.choice(["float32", "bfloat16"])
    pool = functools.partial(
        jaxpool.avg_pool, **arguments, padding=padding, implementation=["ffi", "xla"][seed % 2]
    )
    program = exported(pool, ["h, 2", "h, w, 2"][rank - 1], dtype)
    checked = 0
    while checked < 2:
        shape = (*(rng.choice([rng.randint(1, 9), rng.randint(1, 120)]) for _ in window), 2)
        if isinstance(padding, str):
            per_axis = shape[:-1], window, arguments["strides"], arguments["dilation"]
            pairs = [named_padding(padding, *axis) for axis in zip(*per_axis, strict=True)]
        try:
            check(program, Case(shape, arguments | {"padding": pairs}), dtype)
            checked += 1
        except Refused:
            pass


def test_masked_token_mean(implementation):
    def mean(x):
        return jaxpool.masked_avg_pool(
            x, x[..., :1] > 0, x.shape[1:2], implementation=implementation
        )

    x = random_array((2, 19, 4))
    expected = x.mean(1, keepdims=True, where=x[..., :1] > 0)
    np.testing.assert_allclose(exported(mean, "b, t, 4").call(x), expected, atol=1e-6)


@pytest.mark.parametrize(
    "pool",
    [
        functools.partial(jaxpool.torch.avg_pool3d, kernel_size=3, stride=2, ceil_mode=True),
        functools.partial(jaxpool.torch.adaptive_avg_pool2d, output_size=(None, 1)),
        functools.partial(jaxpool.onnx.average_pool, kernel_shape=(2, 2), ceil_mode=1),
        functools.partial(
            jaxpool.onnx.average_pool, kernel_shape=(2, 3), strides=(4, 2), auto_pad="SAME_UPPER"
        ),
        jaxpool.onnx.global_average_pool,
    ],
)
def test_front_ends(pool):
    x = random_array((2, 3, 8, 11))
    np.testing.assert_allclose(exported(pool, "b, 3, h, w").call(x), pool(x), atol=1e-6)


@pytest.mark.parametrize(
    "size, mode", [(3, "constant"), (4, "wrap"), (11, "reflect"), (41, "constant")]
)
def test_taps_with_padding_that_depends_on_the_size(size, mode, implementation):
    window = jaxpool.Window(np.arange(size) + 1)
    options = {"axes": [0], "pad_mode": mode, "count_include_pad": mode != "constant"}
    pool = functools.partial(jaxpool.avg_pool, implementation=implementation, **options)
    program = exported(lambda x: pool(x, window, 2, "SAME"), "t, 2")
    for n in 1, 6, 51:
        check(
            program,
            tapered(
                (n, 2),
                [0],
                window,
                2,
                named_padding("SAME", n, size, 2, 1),
                **{k: v for k, v in options.items() if k != "axes"},
            ),
        )


def test_taps_that_sum_to_0_at_every_size_are_refused():
    with pytest.raises(ValueError, match="sum to 0"):
        exported(
            lambda x: jaxpool.avg_pool(x, (jaxpool.Window([1, 0]),), 1, "CAUSAL", False), "t, 2"
        )
