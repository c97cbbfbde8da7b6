"""Local moments from their definition, in two passes of float64, and the check against them."""

import functools
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from geometries import random_bordered_case, random_fixed_case, with_random_taps

import jaxpool

PAIRS = {1: [(0, 0)], 2: [(0, 0), (1, 1), (0, 1)]}


def _listed(matrix):
    """Each window's cells and their shares. The last tap is the zero padding, as one more cell."""
    counts = np.diff(matrix.indptr)
    cells = np.full((len(counts), counts.max() + 1), matrix.shape[1])
    shares = np.zeros(cells.shape)
    is_tap = np.arange(cells.shape[1]) < counts[:, None]
    cells[is_tap], shares[is_tap] = matrix.indices, matrix.data
    rest = 1 - shares.sum(1)
    shares[:, -1] = np.where(rest > 1e-12, rest, 0)
    return cells, shares


def windows_of(case, x):
    """Every tap of every window along a new last axis, and the share of each."""
    x = np.asarray(x, np.float64)[..., None]
    shares = np.ones((1,) * x.ndim)
    for axis, matrix in case.oracle.matrices.items():
        axis %= len(case.shape)
        cells, own = _listed(matrix)
        padded = np.concatenate([x, np.zeros_like(x.take([0], axis))], axis)
        x = np.concatenate([padded.take(column, axis) for column in cells.T], -1)
        shape = [-1 if d == axis else 1 for d in range(x.ndim)]
        shares = np.concatenate([shares * column.reshape(shape) for column in own.T], -1)
    return np.where(shares > 0, x, 0), shares


def expected_moments(case, inputs):
    windows = [windows_of(case, x) for x in inputs]
    shares = windows[0][1]
    with np.errstate(invalid="ignore"):
        means = [(taps * shares).sum(-1) for taps, _ in windows]
        away = [taps - mean[..., None] for (taps, _), mean in zip(windows, means, strict=True)]
        return [*means, *((away[a] * away[b] * shares).sum(-1) for a, b in PAIRS[len(inputs)])]


def assert_moments(actual, case, inputs):
    """Holds each moment to the promised error, plus one rounding in half precision."""
    count, info = len(inputs), jnp.finfo(actual[0].dtype)
    expected = expected_moments(case, inputs)
    relative, of_mean = (1e-11, 2.0**-48) if info.bits == 64 else (1e-4, 2.0**-22)
    deviations = [np.sqrt(variance) for variance in expected[count : 2 * count]]
    slack = [relative * s + of_mean * abs(m) for s, m in zip(deviations, expected, strict=False)]
    bounds = [relative / 10 * case.oracle.forward(abs(np.asarray(x, float))) for x in inputs]
    bounds += [
        deviations[a] * slack[b] + deviations[b] * slack[a] + slack[a] * slack[b]
        for a, b in PAIRS[count]
    ]
    for m, (found, wanted, bound) in enumerate(zip(actual, expected, bounds, strict=True)):
        assert found.shape == wanted.shape
        found, finite = np.asarray(found, np.float64), np.isfinite(wanted)
        if m < 2 * count:
            np.testing.assert_array_equal(found[~finite], wanted[~finite])
        assert not np.isfinite(found[~finite]).any()
        if info.bits < 32:
            bound = bound + np.maximum(abs(wanted), float(info.tiny)) * float(info.eps) / 2
        wrong = finite & ~(abs(found - np.where(finite, wanted, 0)) <= bound)
        assert not wrong.any(), f"moment {m}: {found[wrong][0]} != {wanted[wrong][0]}"
        assert not (count <= m < 2 * count and (found < 0).any())


def expected_gradients(case, inputs, cotangents):
    """Also returns the magnitudes of the terms, which bound the rounding error."""
    count, back = len(inputs), case.oracle.backward
    inputs, cotangents = ([np.asarray(a, float) for a in arrays] for arrays in (inputs, cotangents))
    means = [case.oracle.forward(x) for x in inputs]
    found = [back(g) for g in cotangents[:count]]
    sizes = [back(abs(g)) for g in cotangents[:count]]
    for pair, g in zip(PAIRS[count], cotangents[count:], strict=True):
        for own, other in pair, pair[::-1]:
            found[own] += inputs[other] * back(g) - back(means[other] * g)
            sizes[own] += abs(inputs[other]) * back(abs(g))
            sizes[own] += back(case.oracle.forward(abs(inputs[other])) * abs(g))
    return found, sizes


def function_of(case, implementation=None, **more):
    arguments = case.without("divisor_override") | {"implementation": implementation} | more
    return lambda *x: (jaxpool.var_pool, jaxpool.cov_pool)[len(x) - 1](*x, **arguments)


def value_and_gradients(f, inputs, cotangents):
    moments, vjp = jax.vjp(f, *inputs)
    return moments, vjp(type(moments)(*cotangents))


def hard_array(shape, dtype, rng):
    """Noise on an offset of up to 1e6, perhaps with steps, outliers or constant stretches."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    most = 100 if dtype == "float16" else 1e6
    x = (
        numbers.standard_normal(shape) * rng.choice([1, 0.05, 0])
        + rng.choice([0, 0.00028, 1]) * most
    )
    if rng.random() < 0.4:
        x += (np.arange(x.size).reshape(shape) // rng.randint(2, 90) % 2) * rng.choice(
            [1, most / 9]
        )
    if rng.random() < 0.4:
        x.flat[numbers.integers(x.size, size=1 + x.size // 200)] = most
    return (x * rng.choice([1, -1])).astype(jnp.dtype(dtype))


def random_moments_case(seed):
    rng = random.Random(seed)
    while True:
        draw = rng.choice([random_fixed_case, random_bordered_case])
        case = draw(rng.getrandbits(30), divisor_override=None)
        case = with_random_taps(case, rng) if rng.random() < 0.4 else case
        taps = math.prod(np.diff(m.indptr).max() + 1 for m in case.oracle.matrices.values())
        if taps * math.prod(case.result_shape) < 1e6:
            return case


def check_moments(case, count, dtype, implementation, rng, jit=jax.jit):
    """Compares the moments and their gradients with the oracle."""
    inputs = [hard_array(case.shape, dtype, rng) for _ in range(count)]
    numbers = np.random.default_rng(0).standard_normal((3 * count - 1, *case.result_shape))
    cotangents = [*numbers.astype(jnp.dtype(dtype))]
    f = jit(functools.partial(value_and_gradients, function_of(case, implementation)))
    with jax.enable_x64(dtype == "float64"):
        moments, gradients = f(inputs, cotangents)
    assert {a.dtype for a in (*moments, *gradients)} == {jnp.dtype(dtype)}
    assert_moments(moments, case, inputs)
    info = jnp.finfo(dtype)
    for found, wanted, size in zip(
        gradients, *expected_gradients(case, inputs, cotangents), strict=True
    ):
        bound = size * (1e-13 if info.bits == 64 else 1e-5)
        bound += np.maximum(abs(wanted), float(info.tiny)) * float(info.eps) * (info.bits < 32)
        assert (abs(np.asarray(found, float) - wanted) <= bound).all()
