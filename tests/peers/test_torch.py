"""`jaxpool.torch` against PyTorch's own test samples, and against its autograd."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from geometries import random_array, value_and_vjp
from torch.testing._internal.common_methods_invocations import op_db

import jaxpool

OPS = {op.name.removeprefix("nn.functional."): op for op in op_db if "avg_pool" in op.name}
SAMPLES = [(name, s) for name, op in OPS.items() for s in op.sample_inputs("cpu", torch.float32)]
ERRORS = [(name, e.sample_input) for name, op in OPS.items() for e in op.error_inputs("cpu")]


def check_against_torch(name, x, *args, **kwargs):
    tensor = torch.tensor(x, requires_grad=True)
    expected = getattr(torch.nn.functional, name)(tensor, *args, **kwargs)
    g = random_array(expected.shape)
    y, dx = value_and_vjp(lambda x: getattr(jaxpool.torch, name)(x, *args, **kwargs), x, g)
    np.testing.assert_allclose(y, expected.detach().numpy(), rtol=1e-5, atol=1e-5, strict=True)
    if g.size:
        expected.backward(torch.tensor(g))
    np.testing.assert_allclose(dx, tensor.grad if g.size else 0, rtol=1e-5, atol=1e-5)


def test_every_sample_is_found():
    assert sorted(OPS) == sorted(jaxpool.torch.__all__)
    assert (len(SAMPLES), len(ERRORS)) == (53, 22)


@pytest.mark.parametrize("name, sample", SAMPLES)
def test_sample(name, sample):
    check_against_torch(name, sample.input.numpy(), *sample.args, **sample.kwargs)


@pytest.mark.parametrize("name, sample", ERRORS)
def test_error_input(name, sample):
    with pytest.raises(ValueError, match="inputs has shape"):
        getattr(jaxpool.torch, name)(sample.input.numpy(), *sample.args, **sample.kwargs)


@pytest.mark.parametrize("seed", range(200))
def test_random_arguments_agree_or_both_refuse(seed):
    rng = random.Random(seed)
    rank = rng.randint(1, 3)

    def per_axis(low, high):
        values = [rng.randint(low, high) for _ in range(rank)]
        return rng.choice([values, values, values[0]])

    leading = rng.choice([(3,), (2, 3)] * 5 + [(0, 3), (2, 0)])
    x = random_array((*leading, *(rng.randint(2, 11) for _ in range(rank))))
    if seed % 4 == 0:
        name, arguments = f"adaptive_avg_pool{rank}d", [per_axis(0 if seed % 3 else 1, 13)]
    else:
        name = f"avg_pool{rank}d"
        stride = rng.choice([[], per_axis(1, 4), per_axis(1, 4)])
        arguments = [per_axis(1, 5), stride, per_axis(0, 1), rng.random() < 0.5, rng.random() < 0.5]
        arguments += [rng.choice([None, None, 3, -2])] * (rank > 1)
    try:
        getattr(torch.nn.functional, name)(torch.tensor(x), *arguments)
    except RuntimeError:
        with pytest.raises(ValueError, match="inputs has shape"):
            getattr(jaxpool.torch, name)(x, *arguments)
    else:
        check_against_torch(name, x, *arguments)


@pytest.mark.parametrize("scalar", [np.int32, np.array, jnp.array, torch.tensor])
@pytest.mark.parametrize(
    "wrap", [lambda n: n, lambda n: (n,), lambda n: (n, n)], ids=["alone", "one", "two"]
)
def test_sizes_may_be_0_d_arrays(scalar, wrap):
    x = random_array((2, 7, 9))
    kernel, stride, padding = (wrap(scalar(n)) for n in (3, 2, 1))
    divisor, sizes = scalar(5), (scalar(4), None)

    def pool(x):
        return (
            jaxpool.torch.avg_pool2d(x, kernel, stride, padding, divisor_override=divisor),
            jaxpool.torch.adaptive_avg_pool2d(x, divisor),
            jaxpool.torch.adaptive_avg_pool2d(x, sizes),
        )

    expected = (
        torch.nn.functional.avg_pool2d(torch.tensor(x), 3, 2, 1, divisor_override=5),
        torch.nn.functional.adaptive_avg_pool2d(torch.tensor(x), 5),
        torch.nn.functional.adaptive_avg_pool2d(torch.tensor(x), (4, None)),
    )
    for results in pool(x), jax.jit(pool)(x):
        for ours, theirs in zip(results, expected, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-6, strict=True)


def test_none_beside_an_empty_size():
    check_against_torch("adaptive_avg_pool2d", random_array((2, 5, 6)), (None, 0))


@pytest.mark.parametrize("name", OPS)
def test_integer_input(name):
    with pytest.raises(TypeError, match="floating-point"):
        getattr(jaxpool.torch, name)(np.ones((2,) * (int(name[-2]) + 1), np.int32), 1)
