"""Seeded random poolings, and the check that the value tests put each through."""

import contextlib
import dataclasses
import functools
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from oracle import Refused, assert_pooled, make_oracle

import jaxpool

DTYPES = ("float32", "float64", "bfloat16", "float16")
BORDERS = ("edge", "reflect", "symmetric", "wrap")


@dataclasses.dataclass
class Case:
    shape: tuple
    arguments: dict

    @functools.cached_property
    def oracle(self):
        return make_oracle(self.shape, **self.arguments)

    @property
    def result_shape(self):
        sizes = {axis % len(self.shape): m.shape[0] for axis, m in self.oracle.matrices.items()}
        return tuple(sizes.get(axis, size) for axis, size in enumerate(self.shape))

    @property
    def pooling(self):
        """What the call binds its primitive with."""
        (equation,) = jax.make_jaxpr(self.function())(
            jax.ShapeDtypeStruct(self.shape, "float32")
        ).eqns
        return equation.params["pooling"]

    def function(self, implementation=None):
        arguments = dict(self.arguments)
        pool = jaxpool.adaptive_avg_pool if "output_shape" in arguments else jaxpool.avg_pool
        pool = jaxpool.area_resize if arguments.pop("by_area", False) else pool
        return functools.partial(pool, **arguments, implementation=implementation)

    def without(self, *names):
        return {name: value for name, value in self.arguments.items() if name not in names}


def fixed(shape, axes, window, stride=1, pad=0, dilation=1, **more):
    """A case with the same window on every axis."""
    rank = len(axes)
    arguments = {
        "axes": axes,
        "window_shape": [window] * rank,
        "strides": [stride] * rank,
        "padding": [pad if isinstance(pad, tuple) else (pad, pad)] * rank,
        "dilation": [dilation] * rank,
    }
    return Case(shape, arguments | more)


def tapered(shape, axes, window, *geometry, **options):
    """The same, with a `Window`."""
    return fixed(shape, axes, len(window), *geometry, window_shape=[window] * len(axes), **options)


def adaptive(shape, axes, *output_shape):
    return Case(shape, {"axes": axes, "output_shape": output_shape})


def area(shape, axes, *output_shape):
    return Case(shape, {"axes": axes, "output_shape": output_shape, "by_area": True})


def _draw(rng, most_elements):
    rank = rng.choice([1, 1, 2, 2, 2, 3, 4])
    longest = (rng.choice([12, 200, 9000]), rng.choice([9, 40, 150]), 24, 7)[rank - 1]
    shape, axes = [rng.choice([1, 2, 3, 8, 13, 40]) for _ in range(rng.choice([0, 1, 1, 2]))], []
    for _ in range(rank):
        if rng.random() < 0.1:
            shape.append(rng.choice([2, 5]))
        axes.append(len(shape))
        shape.append(rng.randint(1, longest))
    if rng.random() < 0.6:
        shape.append(rng.choice([1, 2, 3, 4, 5, 7, 8, 9, 16, 23, 32, 33, 64, 100, 300]))
    if math.prod(shape) > most_elements:
        raise Refused
    rng.shuffle(axes)
    sizes = [shape[axis] for axis in axes]
    axes = [axis - rng.choice([0, len(shape)]) for axis in axes]
    if rng.random() < 0.25:
        windows = [
            rng.choice([1, rng.randint(1, n), rng.randint(1, 3 * n), -(-n // 2), 2 * n])
            for n in sizes
        ]
        return adaptive(tuple(shape), axes, *windows)

    windows = [rng.choice([1, 2, 2, 3, 3, 4, 5, rng.randint(1, min(n + 2, 400))]) for n in sizes]
    arguments = {
        "axes": axes,
        "window_shape": windows,
        "strides": [rng.choice([1, 1, 2, 2, 3, 4, k, rng.randint(1, 12)]) for k in windows],
        "dilation": [rng.choice([1] * 8 + [2, 3, 6]) for _ in windows],
        "padding": [
            rng.choice([(0, 0), (k // 2, k // 2), (rng.randint(-3, k), rng.randint(-3, k))])
            for k in windows
        ],
        "ceil_mode": rng.random() < 0.3,
        "count_include_pad": rng.random() < 0.5,
        "divisor_override": rng.choice([None] * 6 + [1, -2.5]),
    }
    return Case(tuple(shape), arguments)


def random_case(seed, most_elements=400_000):
    rng = random.Random(seed)
    while True:
        try:
            case = _draw(rng, most_elements)
            if math.prod(case.result_shape) <= most_elements:
                return case
        except Refused:
            pass


def random_fixed_case(seed, **overrides):
    while "output_shape" in (case := random_case(seed, 20_000)).arguments:
        seed += 1000
    return Case(case.shape, case.arguments | overrides)


def random_bordered_case(seed, **overrides):
    """With a `pad_mode` for each axis."""
    case, rng = random_fixed_case(seed), random.Random(seed)
    modes = [rng.choice(["constant", *BORDERS]) for _ in case.arguments["axes"]]
    counted = case.arguments["count_include_pad"] or "constant" not in modes
    return random_fixed_case(seed, **{"pad_mode": modes, "count_include_pad": counted} | overrides)


def with_random_taps(case, rng, signed=False):
    """Most of the case's boxes become `Window`s. Some have taps of 0, and some are symmetric."""

    def window(size):
        values = [0, 0.25, 1, 2, 3, 7, *([-0.5] if signed else [])][rng.random() < 0.7 :]
        taps = np.array([rng.choice(values) for _ in range(size)]) * rng.choice([1, 0.3, 1e3])
        return jaxpool.Window(taps + taps[::-1] if rng.random() < 0.4 else taps)

    for _ in range(20):
        windows = [window(k) if rng.random() < 0.8 else k for k in case.arguments["window_shape"]]
        tapered = Case(case.shape, case.arguments | {"window_shape": windows})
        with contextlib.suppress(Refused):
            # Taps that all but cancel leave no accuracy to test.
            if all(abs(m.data).max(initial=0) < 1e6 for m in tapered.oracle.matrices.values()):
                return tapered
    return case


def random_bytes(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8).view(dtype)


def random_array(shape, dtype="float32", seed=0, poison=False):
    """Unit-normal values. If `poison`, a few are NaN or infinite."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    if poison:
        x.flat[rng.integers(x.size, size=3)] = np.nan, np.inf, -np.inf
    return x.astype(jnp.dtype(dtype))


def value_and_vjp(f, x, g):
    y, vjp = jax.vjp(f, x)
    return y, vjp(g)[0]


def check_case(case, dtype="float32", implementation=None, poison=False):
    """Compares both directions with the oracle."""
    x = random_array(case.shape, dtype, 1, poison)
    g = random_array(case.result_shape, dtype, 2, poison)
    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.jit(functools.partial(value_and_vjp, case.function(implementation)))(x, g)
    assert y.dtype == dx.dtype == x.dtype
    assert_pooled(y, case.oracle.forward, x, case.oracle.magnitudes().forward)
    assert_pooled(dx, case.oracle.backward, g, case.oracle.magnitudes().backward)
