"""Poolings on meshes: the check that each is put through, and seeded random ones."""

import math
import random
import re

import jax
from geometries import BORDERS, Case, adaptive, area, random_array, value_and_vjp, with_random_taps
from jax.sharding import AxisType, NamedSharding
from oracle import Refused, assert_pooled

EXPLICIT, AUTO = AxisType.Explicit, AxisType.Auto


def make_mesh(sizes, kinds):
    devices = jax.devices()[: math.prod(sizes)]
    return jax.make_mesh(sizes, ("a", "b")[: len(sizes)], axis_types=kinds, devices=devices)


def check_sharded(case, sharding, pool, dtype="float32", poison=False):
    """Compares both directions with the oracle. Returns the program and its collectives."""

    def both(x, g):
        g = jax.reshard(g, jax.typeof(pool(x)).sharding) if sharding.mesh.explicit_axes else g
        return value_and_vjp(pool, x, g)

    x = random_array(case.shape, dtype, 1, poison)
    g = random_array(case.result_shape, dtype, 2, poison)
    splits = [
        split if size % math.prod(sharding.mesh.shape[n] for n in names_of(split)) == 0 else None
        for split, size in zip(sharding.spec, g.shape, strict=False)
    ]
    like_x = NamedSharding(sharding.mesh, jax.P(*splits))
    with jax.set_mesh(sharding.mesh):
        operands = jax.device_put((x, g), (sharding, like_x))
        compiled = jax.jit(both, out_shardings=(like_x, sharding)).lower(*operands).compile()
        y, dx = compiled(*operands)
    assert y.dtype == dx.dtype == x.dtype
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, g)
    text = compiled.as_text()
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)"
    return text, set(re.findall(pattern, text))


def names_of(split):
    return (split,) if isinstance(split, str) else split or ()


def _draw_axis(rng, size, devices):
    window = rng.choice([1, 2, 3, 3, 4, 5, rng.randint(6, 20), rng.randint(17, 70), size])
    stride = rng.choice([1, 1, 2, 2, 3, 4, window, rng.randint(1, 12)])
    dilation = rng.choice([1] * 5 + [2, 3])
    extent = (window - 1) * dilation + 1
    low = rng.choice([0, extent // 2, extent - 1, rng.randint(-3, extent + 2)])
    high = rng.choice([0, extent // 2, extent - 1 - low, rng.randint(-3, extent + 2)])
    if rng.random() < 0.7:  # makes the windows split evenly, perhaps only in ceil mode
        windows = (size + low + high - extent) // stride + 1
        high += -windows % devices * stride - rng.choice([0, 0, rng.randrange(stride)])
    return window, stride, dilation, (low, high)


def _draw(rng):
    meshes = [(1,), (2,), (2,), (3,), (4,), (4,), (2, 2), (2, 2), (1, 2), (8,), (2, 3), (4, 2)]
    sizes = rng.choice([sizes for sizes in meshes if math.prod(sizes) <= jax.device_count()])
    kinds = rng.choice(
        [(EXPLICIT,) * 2] * 3 + [(AUTO,) * 2] * 2 + [(EXPLICIT, AUTO), (AUTO, EXPLICIT)]
    )
    mesh = make_mesh(sizes, kinds[: len(sizes)])

    rank = rng.choice([1, 1, 2, 2, 3])
    before, after = rng.randint(0, 1), rng.choice([0, 1, 1, 2])
    axes = list(range(before, before + rank))
    splits = [() for _ in range(before + rank + after)]
    unpooled = [axis for axis in range(len(splits)) if axis not in axes]
    # A third of the cases shard only batch and channels, which need no communication.
    places = unpooled if unpooled and rng.random() < 1 / 3 else [*axes * 3, *range(len(splits))]
    for name in rng.sample(mesh.axis_names, len(sizes)):
        splits[rng.choice(places)] += (name,)
    # JAX wants an axis's explicit names in front of its auto ones.
    splits = [tuple(sorted(split, key=lambda n: n not in mesh.explicit_axes)) for split in splits]
    devices = [math.prod(mesh.shape[name] for name in split) for split in splits]
    longest = (32, 12, 5)[rank - 1]
    shape = tuple(d * rng.randint(1, longest if i in axes else 3) for i, d in enumerate(devices))

    if rng.random() < 0.2:
        choices = [[1, rng.randint(1, 40), devices[a] * rng.randint(1, 12)] for a in axes]
        case = rng.choice([adaptive, area])(
            shape, axes, *(rng.choice([*c, c[-1]]) for c in choices)
        )
    else:
        drawn = zip(*(_draw_axis(rng, shape[a], devices[a]) for a in axes), strict=True)
        modes = [rng.choice(["constant"] * 4 + [*BORDERS]) for _ in axes]
        arguments = dict(
            zip(("window_shape", "strides", "dilation", "padding"), drawn, strict=True)
        )
        arguments |= {
            "axes": axes,
            "pad_mode": modes,
            "ceil_mode": rng.random() < 0.4,
            "count_include_pad": "constant" not in modes or rng.random() < 0.5,
            "divisor_override": rng.choice([None] * 6 + [1, -2.5]),
        }
        case = Case(shape, arguments)
    if math.prod(case.result_shape) > 100_000:
        raise Refused
    return case, NamedSharding(mesh, jax.P(*(split or None for split in splits)))


def random_sharding(rng):
    while True:
        try:
            return _draw(rng)
        except Refused:
            pass


def check_random_sharding(seed):
    rng = random.Random(seed)
    case, sharding = random_sharding(rng)
    if "window_shape" in case.arguments and rng.random() < 0.3:
        case = with_random_taps(case, rng)
    implementation = rng.choice(
        [None, None, "ffi", "xla"] if sharding.mesh.explicit_axes else [None, "ffi", "xla", "xla"]
    )
    dtype = rng.choice(["float32"] * 3 + ["bfloat16"])
    print(case, sharding, implementation, dtype)
    pool = case.function(implementation)
    _, collectives = check_sharded(case, sharding, pool, dtype, poison=seed % 3 == 0)
    if not any(sharding.spec[axis] for axis in case.arguments["axes"]):
        assert not collectives
