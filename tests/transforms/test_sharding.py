"""Four devices, and two processes: the values, and the communication that they take."""

import concurrent.futures
import contextlib
import functools
import os
import re
import socket

import jax
import numpy as np
import pytest
from geometries import adaptive, fixed, random_array, value_and_vjp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import check_random_sharding, check_sharded, make_mesh
from oracle import assert_pooled

import jaxpool

pytestmark = pytest.mark.cpu

SHAPE = (8, 24, 24, 4)
CASES = {
    "overlapping": fixed(SHAPE, [1, 2], 3, 1, 1, count_include_pad=False),
    "strided": fixed(SHAPE, [1, 2], 3, 2, 1),
    "adaptive": adaptive(SHAPE, [1, 2], 16, 20),
    "uneven": fixed(SHAPE, [1, 2], 4),  # 21 windows
    "long": fixed(SHAPE, [1, 2], 19, 1, 9),
    "global": adaptive(SHAPE, [1, 2], 1, 1),
    "channels first": fixed(SHAPE, [2, 3], 2, 2),
    "wrap": fixed(SHAPE, [1, 2], 3, 1, 1, pad_mode="wrap"),
}
BATCH, ROWS, CHANNELS = P(("a", "b")), P(None, ("a", "b")), P("a", None, None, "b")
AUTO = (AxisType.Auto,) * 2
KINDS = pytest.mark.parametrize(
    "kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"]
)


def run(case, kind, spec, implementation=None, wrap=lambda f: f, sizes=(2, 2), **options):
    sharding = NamedSharding(make_mesh(sizes, (kind,) * len(sizes)), spec)
    return check_sharded(case, sharding, wrap(case.function(implementation)), **options)


def custom_call_shapes(text):
    calls = re.findall(r"= f32\[([\d,]*)\].* custom-call\(.*jaxpool_avg_pool_(\w+)_v3", text)
    assert {direction for _, direction in calls} == {"forward", "backward"}
    return [tuple(map(int, shape.split(","))) for shape, _ in calls]


@KINDS
@pytest.mark.parametrize("name", CASES)
def test_sharded_batch_stays_on_its_devices(name, kind):
    text, collectives = run(CASES[name], kind, BATCH, "ffi" if name == "global" else None)
    assert not collectives
    assert {shape[0] for shape in custom_call_shapes(text)} == {2}


@KINDS
def test_two_leading_axes(kind):
    text, collectives = run(CASES["channels first"], kind, P("a", "b"))
    assert not collectives
    assert {shape[:2] for shape in custom_call_shapes(text)} == {(4, 12)}


@KINDS
@pytest.mark.parametrize("name", ["overlapping", "adaptive", "wrap"])
def test_shard_map(name, kind, implementation):
    wrap = functools.partial(jax.shard_map, in_specs=CHANNELS, out_specs=CHANNELS)
    text, collectives = run(CASES[name], kind, CHANNELS, implementation, wrap)
    assert not collectives
    assert implementation == "xla" or {(s[0], s[3]) for s in custom_call_shapes(text)} == {(4, 2)}


@pytest.mark.parametrize("name", ["overlapping", "adaptive"])
def test_shard_map_over_part_of_the_mesh(name, implementation):
    wrap = functools.partial(jax.shard_map, out_specs=P("a"), axis_names={"a"})
    text, _ = run(CASES[name], AxisType.Explicit, CHANNELS, implementation, wrap)
    assert implementation == "xla" or {(s[0], s[3]) for s in custom_call_shapes(text)} == {(4, 2)}


@pytest.mark.parametrize("name", ["strided", "adaptive", "global", "wrap"])
@KINDS
def test_sharded_channels_need_no_communication(name, kind):
    text, collectives = run(CASES[name], kind, CHANNELS, "ffi" if name == "global" else None)
    assert not collectives
    assert {(shape[0], shape[3]) for shape in custom_call_shapes(text)} == {(4, 2)}
    assert not run(CASES[name], kind, CHANNELS, "xla")[1]


@pytest.mark.parametrize("spec", [CHANNELS, P("b", None, None, "a"), P(None, "a", None, "b")])
def test_sharded_channels_on_a_mixed_mesh(spec):
    sharding = NamedSharding(make_mesh((2, 2), (AxisType.Explicit, AxisType.Auto)), spec)
    text, collectives = check_sharded(CASES["strided"], sharding, CASES["strided"].function())
    assert collectives <= {"collective-permute"}
    assert {shape[3] for shape in custom_call_shapes(text)} == {2}


def test_sharded_channels_with_no_mesh_set_and_after_export():
    case, sharding = CASES["strided"], NamedSharding(make_mesh((2, 2), AUTO), CHANNELS)
    x, pool = random_array(SHAPE), jax.jit(case.function(), in_shardings=sharding)
    exported = jax.export.export(pool, disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS)(x)
    restored = jax.jit(jax.export.deserialize(exported.serialize()).call)
    for f, operand in (pool, x), (restored, jax.device_put(x, sharding)):
        assert "all-gather" not in f.lower(operand).compile().as_text()
        assert_pooled(f(operand), case.oracle.forward, x)


@pytest.mark.parametrize("implementation", [None, "xla"])
def test_area_over_a_sharded_global_axis_does_not_overflow(implementation):
    with jax.set_mesh(make_mesh((4,), (AxisType.Explicit,))):
        x = jax.device_put(np.full((8, 5001), 1e35, np.float32), P("a"))
        y = jaxpool.area_resize(x, (1, 5000), axes=(0, 1), implementation=implementation)
    np.testing.assert_allclose(y, 1e35, rtol=1e-6)


@pytest.mark.parametrize("name", ["overlapping", "strided", "adaptive", "long"])
def test_xla_exchanges_only_halos_on_an_auto_mesh(name):
    assert run(CASES[name], AxisType.Auto, ROWS, "xla")[1] <= {"collective-permute"}


SLABS = {name: CASES[name] for name in ("overlapping", "strided", "adaptive", "long")} | {
    "drifting": fixed(SHAPE, [1, 2], 5),  # 20 windows over 24 cells
    "ceil mode": fixed(SHAPE, [1, 2], 3, 2, ceil_mode=True),
    **{
        f"{mode} {pad}": fixed(SHAPE, [1, 2], 2 * pad + 1, 1, pad, pad_mode=mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
        for pad in (1, 9)  # the wide borders reach past the next device
    },
}


@pytest.mark.parametrize("name", SLABS)
def test_each_slab_gets_the_custom_call_and_only_halos(name, implementation):
    asked = None if implementation == "ffi" else "xla"
    text, collectives = run(SLABS[name], AxisType.Explicit, ROWS, asked, poison=True)
    assert collectives <= {"collective-permute"}
    if implementation == "ffi":
        halos = SLABS[name].arguments.get("window_shape", [1])[0] - 1
        assert max(shape[1] for shape in custom_call_shapes(text)) <= 24 // 4 + halos


@pytest.mark.parametrize("spec", [P(None, ("b", "a")), P(None, "b", "a")], ids=str)
def test_slabs_in_any_order_of_devices(spec):
    for name in "reflect 9", "wrap 1":
        assert run(SLABS[name], AxisType.Explicit, spec)[1] == {"collective-permute"}


def test_global_pool_adds_up_the_slabs(implementation):
    text, collectives = run(CASES["global"], AxisType.Explicit, ROWS, implementation)
    assert collectives == {"all-reduce"}
    assert "f32[8,24,24,4]" not in text


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARDED_CASES", 40))))
def test_random_geometry_on_a_random_mesh(seed):
    check_random_sharding(seed)


@KINDS
@pytest.mark.parametrize("implementation", [None, "xla"])
@pytest.mark.parametrize(
    "case, devices",
    [
        (fixed((12, 3), [0], 6, 2, divisor_override=1), 4),
        (fixed((64, 3), [0], 17, 2, (16, 0)), 2),
        (fixed((64, 3), [0], 17, 4, dilation=3), 4),
    ],
    ids=["wrong values", "abort", "verifier error"],
)
def test_strided_gradients_that_the_partitioner_miscompiles(case, devices, implementation, kind):
    run(case, kind, P("a"), implementation, sizes=(devices,))


@pytest.mark.parametrize("spec", [P("a"), P(None, "a")], ids=str)
@pytest.mark.parametrize("name", ["strided", "edge 1", "adaptive"])
def test_mesh_of_one_device(name, spec, implementation):
    run(SLABS[name], AxisType.Explicit, spec, implementation, sizes=(1,))


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_gradient_lowers_for_other_platforms(platform, devices):
    with jax.set_mesh(make_mesh((devices,), (AxisType.Explicit,))):
        x = jax.ShapeDtypeStruct(SHAPE, "float32", sharding=P(None, "a"))
        gradient = jax.jit(jax.grad(lambda x: SLABS["edge 1"].function("xla")(x).sum()))
        assert "reduce_window" in gradient.trace(x).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("implementation", [None, "xla"])
@pytest.mark.parametrize("partitions", [(), ("a",), (None, "a")], ids=str)
@pytest.mark.parametrize("name", ["strided", "global", "wrap", "uneven"])
def test_reduced_input_has_an_unreduced_gradient(name, partitions, implementation):
    case, x = CASES[name], random_array(SHAPE)
    pool = case.function(implementation)

    def gradient(f):
        return jax.jit(jax.grad(lambda x: f(x).sum()))

    with jax.set_mesh(make_mesh((2, 2), (AxisType.Explicit,) * 2)):
        reduced = jax.device_put(x, P(*partitions, reduced={"b"}))
        y, dx = jax.jit(pool)(reduced), gradient(pool)(reduced)
        sliced = gradient(lambda x: x[:, :, :-1] + x[:, :, 1:])(reduced)
        assert jax.typeof(y).sharding.spec.reduced == {"b"}
        assert jax.typeof(dx) == jax.typeof(sliced)
        dx = jax.jit(lambda dx: jax.reshard(dx, P()))(dx)
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, np.ones(y.shape))


@pytest.mark.parametrize("implementation", [None, "xla"])
def test_partial_sums_are_pooled_where_they_lie(implementation):
    """Each device holds a different share of an unreduced cotangent."""
    case, weights = CASES["overlapping"], random_array((4, 6), seed=3)

    def loss(x, weights):
        y = case.function(implementation)(x)
        return (jax.numpy.einsum("nhwc,cd->nhwd", y, weights) ** 2).sum() / 2

    x = random_array(SHAPE)
    with jax.set_mesh(make_mesh((2, 2), (AxisType.Explicit,) * 2)):
        operands = jax.device_put((x, weights), (P(None, "a", reduced={"b"}), P(None, "b")))
        dx = jax.jit(lambda *operands: jax.reshard(jax.grad(loss)(*operands), P()))(*operands)
    expected = case.oracle.backward(case.oracle.forward(x) @ weights @ weights.T)
    np.testing.assert_allclose(dx, expected, atol=1e-5)


@pytest.mark.parametrize("implementation", [None, "xla"])
@pytest.mark.parametrize("spec", [P("a"), P(None, "a")], ids=str)
def test_sharded_export_with_a_symbolic_batch(spec, implementation):
    case, x = CASES["strided"], random_array(SHAPE)
    pool, sharding = case.function(implementation), NamedSharding(make_mesh((2,), None), spec)
    shape = jax.export.symbolic_shape("2*b, 24, 24, 4")
    both = jax.jit(lambda x: value_and_vjp(pool, x, pool(x)))
    exported = jax.export.export(both, disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS)
    call = exported(jax.ShapeDtypeStruct(shape, "float32", sharding=sharding)).call
    y, dx = jax.jit(call)(jax.device_put(x, sharding))
    assert_pooled(y, case.oracle.forward, x)
    assert_pooled(dx, case.oracle.backward, y)


def test_slabs_under_vmap_and_shard_map():
    case = SLABS["reflect 1"]
    item = fixed(SHAPE[1:], [0, 1], 3, 1, 1, pad_mode="reflect").function()
    manual = functools.partial(jax.shard_map, out_specs=P("a"), axis_names={"a"})
    for wrap in lambda _: jax.vmap(item), manual:
        text, _ = run(case, AxisType.Explicit, P("a", "b"), wrap=wrap)
        assert max(custom_call_shapes(text))[:2] == (4, 12 + 2)


@KINDS
@pytest.mark.parametrize("implementation", [None, "ffi", "xla"])
@pytest.mark.parametrize("spec", [ROWS, P(None, "b", "a"), CHANNELS], ids=str)
@pytest.mark.parametrize("name", ["uneven", "global", "wrap"])
def test_any_sharding_is_right(name, spec, implementation, kind):
    run(CASES[name], kind, spec, implementation)


def test_batch_that_does_not_split_evenly():
    def constrain(pool):
        return lambda x: pool(jax.lax.with_sharding_constraint(x, BATCH))

    run(fixed((7, 9, 9, 3), [1, 2], 3, 2), AxisType.Auto, P(), wrap=constrain)


@KINDS
def test_vmap_over_a_sharded_axis(kind):
    case = CASES["strided"]
    item = fixed(SHAPE[1:], [0, 1], 3, 2, 1).function()
    assert not run(case, kind, BATCH, wrap=lambda _: jax.vmap(item))[1]


@pytest.mark.parametrize("spec", [BATCH, ROWS, CHANNELS], ids=str)
@pytest.mark.parametrize("mesh_is_set", [False, True])
def test_eager_and_masked_on_an_explicit_mesh(spec, mesh_is_set):
    mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(AxisType.Explicit,) * 2)
    x = random_array(SHAPE)
    sharded = jax.device_put(x, NamedSharding(mesh, spec))

    def loss(x):
        y = jaxpool.masked_avg_pool(x, x > 0, (4, 4), fill_value=0)
        return (y**2).sum() + jaxpool.avg_pool(x, (3, 3), padding=1, pad_mode="edge").sum()

    expected = jax.value_and_grad(loss)(x)
    with jax.set_mesh(mesh) if mesh_is_set else contextlib.nullcontext():
        actual = jax.value_and_grad(loss)(sharded) if mesh_is_set else (loss(sharded),)
    for a, b in zip(actual, expected, strict=False):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


TRAINING_STEP = """
    import jax, numpy as np, jaxpool
    from jax.sharding import NamedSharding, PartitionSpec as P
    if {processes} > 1:
        jax.distributed.initialize(
            "127.0.0.1:{port}", {processes}, {index}, coordinator_bind_address="127.0.0.1:{port}"
        )
    images = np.random.default_rng(0).standard_normal((8, 12, 12, 3), np.float32)
    sharding = NamedSharding(jax.make_mesh((jax.device_count(),), ("data",)), P{spec})
    batch = jax.make_array_from_callback(images.shape, sharding, lambda index: images[index])

    def loss(weights, x):
        y = jaxpool.avg_pool(jax.nn.relu(x * weights), (3, 3), (2, 2), "SAME", pad_mode="wrap")
        return (y**2).mean()

    step = jax.jit(lambda weights, x: weights - jax.grad(loss)(weights, x))
    with jax.set_mesh(sharding.mesh):
        weights = np.ones(3, np.float32)
        text = step.lower(weights, batch).compile().as_text()
        assert "all-gather" not in text and "jaxpool_avg_pool_backward" in text
        print("weights", *np.asarray(step(weights, batch)))
"""


@pytest.mark.parametrize("spec", [("data",), (None, "data")], ids=["batch", "rows"])
def test_two_processes_match_one(run_python, spec):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    scripts = [
        TRAINING_STEP.format(processes=n, index=i, port=port, spec=spec)
        for n, i in [(1, 0), (2, 0), (2, 1)]
    ]
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        lines = [re.search("weights (.*)", out)[1] for out in threads.map(run_python, scripts)]
    alone, *together = (np.array(line.split(), float) for line in lines)
    assert (alone < 0.99).all()
    np.testing.assert_allclose(together, [alone, alone], rtol=1e-6)
