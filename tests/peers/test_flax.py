"""Changing one import is the whole migration from Flax."""

import inspect
import random

import flax.linen
import jax
import numpy as np
import pytest
from geometries import random_array, value_and_vjp

import jaxpool


def test_first_five_parameters():
    def parameters(f):
        return [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]

    assert parameters(jaxpool.avg_pool)[:5] == parameters(flax.linen.avg_pool)


@pytest.mark.parametrize("seed", range(40))
def test_random_arguments(seed):
    rng = random.Random(seed)
    rank = rng.randint(1, 3)
    window = tuple(rng.randint(1, 4) for _ in range(rank))
    strides = rng.choice([None, tuple(rng.randint(1, 3) for _ in window)])
    pairs = [(rng.randrange(k), rng.randrange(k)) for k in window]
    arguments = (
        window,
        strides,
        rng.choice(["VALID", "SAME", "SAME_LOWER", pairs]),
        rng.random() < 0.5,
    )
    x = random_array((*rng.choice([(), (2,)]), *(rng.randint(4, 9) for _ in window), 3))
    g = random_array(flax.linen.avg_pool(x, *arguments).shape, seed=1)
    ours = value_and_vjp(lambda x: jaxpool.avg_pool(x, *arguments), x, g)
    theirs = value_and_vjp(lambda x: flax.linen.avg_pool(x, *arguments), x, g)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-6, strict=True)


@pytest.mark.parametrize("shape", ["b, h, w, 3", "b, 2*h, 2*w, 3", "b, h + 4, 16, 3"])
@pytest.mark.parametrize(
    "arguments",
    [
        lambda x: ((2, 2), (2, 2)),
        lambda x: ((3, 3), (2, 2), "SAME", False),
        lambda x: ((4, 3), (3, 1), "SAME_LOWER"),
        lambda x: ((3, 3), None, [(1, 0), (2, 2)]),
        lambda x: (x.shape[1:3],),
        lambda x: ((x.shape[1], 2), (1, 1), "SAME", False),
    ],
)
def test_exports_what_flax_does(shape, arguments):
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), "float32")
    ours, theirs = (
        jax.export.export(
            jax.jit(lambda x, pool=pool: pool(x, *arguments(x))),
            disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS,
        )(operand)
        for pool in (jaxpool.avg_pool, flax.linen.avg_pool)
    )
    assert ours.out_avals == theirs.out_avals
    x = random_array((2, 10, 16, 3))
    np.testing.assert_allclose(ours.call(x), theirs.call(x), atol=2e-6, strict=True)
