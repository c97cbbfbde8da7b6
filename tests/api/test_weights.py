"""`weighted_avg_pool` and `masked_avg_pool` against the oracle."""

import functools
import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import DTYPES, fixed, random_array, random_bordered_case, value_and_vjp
from jax.test_util import check_grads
from oracle import assert_pooled

import jaxpool

SUMS = {"divisor_override": 1, "count_include_pad": True}


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_weights(seed):
    case, rng = random_bordered_case(seed, **SUMS), np.random.default_rng(seed)
    shape = [rng.choice([1, size, size]) for size in case.shape][rng.integers(2) :]
    weights = (rng.uniform(0.1, 3, shape) * (rng.random(shape) < 0.7)).astype(np.float32)
    w, min_count, dtype = np.broadcast_to(weights, case.shape), seed % 3 + 1, DTYPES[seed % 4]
    x = np.where(w != 0, random_array(case.shape, dtype), np.nan).astype(jnp.dtype(dtype))
    g = random_array(case.result_shape, dtype, 1)
    full = case.oracle.forward(w != 0) >= min_count
    totals = np.where(full, case.oracle.forward(w), np.inf)
    pool = functools.partial(
        jaxpool.weighted_avg_pool,
        weights=weights,
        min_count=min_count,
        fill_value=0,
        implementation="xla" if seed % 5 == 0 else "ffi",
        **case.without(*SUMS),
    )
    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.jit(functools.partial(value_and_vjp, pool))(x, g)
    assert y.dtype == dx.dtype == x.dtype
    assert_pooled(y, lambda x: case.oracle.forward(np.where(w != 0, x * w, 0)) / totals, x)
    assert_pooled(dx, lambda g: w * case.oracle.backward(g / totals), g)


@pytest.mark.parametrize(
    "dtype, implementation", [("float64", "ffi"), ("float64", "xla"), ("complex128", "ffi")]
)
@pytest.mark.usefixtures("quick_compiles")
def test_gradients_of_inputs_and_weights(dtype, implementation):
    def pool(x, w):
        options = {"pad_mode": ("constant", "wrap"), "implementation": implementation}
        return jaxpool.weighted_avg_pool(x, w, (2, 3), padding="SAME", **options)

    with jax.enable_x64():
        x, w = random_array((4, 5, 2), dtype), np.abs(random_array((4, 5, 1), "float64", 1))
        w[1, 2] = 0  # has a gradient all the same
        check_grads(jax.jit(pool), (x, w), order=2, modes=("fwd", "rev"))
        batched = jax.vmap(pool, (None, 0))(x, np.stack([w, w**2]))
        np.testing.assert_allclose(batched[1], pool(x, w**2))


def test_weights_that_sum_to_zero_give_the_fill_value_and_no_gradient():
    def pool(x, w):
        return jaxpool.weighted_avg_pool(x, w, 2, 2, axes=0, fill_value=7)

    x, w = jnp.array([1.0, 2, 3, 5, jnp.nan, jnp.inf]), jnp.array([1.0, -1, 3, -1, 0, 0])
    assert pool(x, w).tolist() == [7, 2, 7]
    dx, dw = jax.grad(lambda x, w: pool(x, w).sum(), (0, 1))(x, w)
    assert (dx.tolist(), dw.tolist()) == ([0, 0, 1.5, -0.5, 0, 0], [0, 0, 0.5, 1.5, 0, 0])


@pytest.mark.parametrize(
    "weights, error, message",
    [
        (np.ones((2, 5)), ValueError, r"weights.shape=\(2, 5\) does not broadcast"),
        (1j, TypeError, "weights=1j is complex"),
        (None, TypeError, "weights=None must hold numbers"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_weighted_refusal(dtype, weights, error, message):
    with pytest.raises(error, match=message):
        jaxpool.weighted_avg_pool(jnp.ones((2, 5, 3), dtype), weights, (2,))


@pytest.mark.parametrize("seed", range(40))
def test_random_masks(seed):
    case = random_bordered_case(seed, **SUMS)
    rng = np.random.default_rng(seed)
    mask_shape = [rng.choice([1, size, size]) for size in case.shape][rng.integers(2) :]
    mask, min_count, dtype = rng.random(mask_shape) < 0.6, rng.integers(1, 3), DTYPES[seed % 4]
    keep = np.broadcast_to(mask, case.shape)
    x = np.where(keep, random_array(case.shape, dtype), np.nan).astype(jnp.dtype(dtype))
    g = random_array(case.result_shape, dtype, 1)
    counts = case.oracle.forward(keep)
    full = counts >= min_count
    weights = full / np.maximum(counts, 1)

    pool = functools.partial(
        jaxpool.masked_avg_pool,
        mask=mask,
        min_count=min_count,
        implementation="xla" if seed % 5 == 0 else "ffi",
        **case.without(*SUMS),
    )
    with jax.enable_x64(dtype == "float64"):
        y, dx = jax.jit(functools.partial(value_and_vjp, pool))(
            x, np.where(full, g, np.nan).astype(g.dtype)
        )
    assert y.dtype == dx.dtype == x.dtype
    assert_pooled(
        y, lambda x: np.where(full, case.oracle.forward(np.where(keep, x, 0)) * weights, np.nan), x
    )
    assert_pooled(dx, lambda g: keep * case.oracle.backward(g * weights), g)


def test_traced_integer_mask_and_fill_value():
    tokens = jnp.array([[[1], [3], [50]], [[7], [8], [9]]])
    attention = jnp.array([[1, 1, 0], [0, 0, 0]])

    def mean(tokens, attention, fill):
        return jaxpool.masked_avg_pool(tokens, attention[:, None], (3,), fill_value=fill)

    y = jax.jit(jax.vmap(mean, (0, 0, None)))(tokens, attention, -1.0)
    np.testing.assert_array_equal(y.ravel(), [2, -1])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"mask": np.ones((2, 5), bool)}, r"mask.shape=\(2, 5\) does not broadcast"),
        ({"mask": np.ones((1, 2, 5, 3), bool)}, "does not broadcast"),
        ({"min_count": 0}, "min_count=0"),
        ({"min_count": 2**31}, r"min_count=2147483648 must stay below 2\*\*31"),
        ({"fill_value": np.zeros((7, 1, 1, 1))}, r"fill_value.shape=.* the result's \(2, 4, 3\)"),
        ({"fill_value": jnp.zeros((5, 3))}, r"fill_value.shape=\(5, 3\) does not broadcast"),
        ({"pad_mode": "zeros"}, "pad_mode='zeros'"),
    ],
)
def test_masked_refusal(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxpool.masked_avg_pool(
            jnp.ones((2, 5, 3)), window_shape=(2,), **{"mask": True} | arguments
        )


@pytest.mark.parametrize("name", ["mask", "fill_value"])
@pytest.mark.parametrize("value", [None, "abc"])
def test_mask_and_fill_value_must_be_numbers(name, value):
    with pytest.raises(TypeError, match=f"{name}={value!r} must hold numbers"):
        jaxpool.masked_avg_pool(jnp.ones((4, 1)), window_shape=(2,), **{"mask": True, name: value})


def test_lists_of_traced_values():
    def pool(x):
        return jaxpool.masked_avg_pool(x, [x[0, 0] > 0, False], (2,), fill_value=[0, x[1, 1]])

    assert jax.jit(pool)(jnp.array([[1.0, 2], [3, 4]])).tolist() == [[2, 4]]


@pytest.mark.cpu
@pytest.mark.parametrize("window, value", [(7, 255), (41, 1)])
def test_shared_mask_divides_once(window, value, implementation):
    x, mask = jnp.full((60, 3), float(value)), np.ones((60, 1), bool)
    y = jaxpool.masked_avg_pool(x, mask, (window,), implementation=implementation)
    assert (y == value).all()


def test_complex_fill_value_needs_complex_inputs():
    with pytest.raises(TypeError, match="fill_value=1j is complex"):
        jaxpool.masked_avg_pool(jnp.ones(4), True, 2, axes=0, fill_value=1j)


def test_fill_value_for_each_channel():
    y = jaxpool.masked_avg_pool(jnp.ones((2, 3)), False, (2,), fill_value=np.arange(3) * 2**40)
    np.testing.assert_array_equal(y, [[0, 2**40, 2**41]])


def test_unused_fill_value_does_not_trip_debug_nans(implementation):
    def pool(x):
        mask = jnp.ones(4, bool)
        return jaxpool.masked_avg_pool(x, mask, 2, axes=0, implementation=implementation)

    with jax.debug_nans():
        assert pool(jnp.ones(4)).tolist() == [1, 1, 1]
        assert jax.grad(lambda x: pool(x).sum())(jnp.ones(4)).tolist() == [0.5, 1, 1, 0.5]


@pytest.mark.parametrize("mask", [[2**32, 1], [1e-300, 1], [1j, np.nan]], ids=str)
def test_any_number_but_zero_is_true(mask):
    assert jaxpool.masked_avg_pool(np.array([1.0, 3.0]), np.array(mask), 2, axes=0).item() == 2


def test_masked_complex_parts_stay_apart(implementation):
    x = np.array([complex(np.inf, 1), 1 + 1j])
    y = jaxpool.masked_avg_pool(x, True, 2, axes=0, implementation=implementation)
    assert y.item() == complex(np.inf, 1)


def test_strict_promotion_settings():
    x, mask = jnp.ones((2, 5, 3), "bfloat16"), jnp.ones((5, 1), bool)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        y = jaxpool.masked_avg_pool(x, mask, (2,), padding=1, pad_mode="edge")
        z = jaxpool.weighted_avg_pool(x, mask.astype("int32"), (2,), min_count=2)
    assert (y == 1).all() and (z == 1).all()


def plain_weighted(x, w, fill):
    """Windows of 3 at stride 2 along axis 1, in plain JAX."""
    sums, totals = (sum(a[:, t : t + 5 : 2] for t in range(3)) for a in (x * w, w))
    return jnp.where(totals != 0, sums / jnp.where(totals != 0, totals, 1), fill)


def with_gradients(pool):
    def loss(*operands):
        return jnp.sin(pool(*operands)).sum()

    return lambda *operands: (pool(*operands), *jax.grad(loss, (0, 1, 2))(*operands))


def pool_by_threes(x, w, fill, implementation=None):
    return jaxpool.weighted_avg_pool(x, w, (3,), 2, fill_value=fill, implementation=implementation)


def three_operands(*batch):
    w = np.abs(random_array((*batch, 4, 7, 1), seed=1)) + 0.1
    w[..., 1, :3, :] = 0
    return random_array((*batch, 4, 7, 5)), w, random_array(batch, seed=2)


IN_AXES = [*itertools.product([None, 0, 2], [None, 3], [None, 0])][1:]


# Both implementations have one batching rule, and "xla" is slow to compile.
@pytest.mark.parametrize(
    "in_axes, implementation",
    [*itertools.product(IN_AXES, ["ffi"]), *itertools.product(IN_AXES[1::3], ["xla"])],
    ids=str,
)
@pytest.mark.usefixtures("quick_compiles")
def test_vmap_over_any_of_the_operands(in_axes, implementation):
    operands = [
        a[0] if axis is None else np.moveaxis(a, 0, axis)
        for a, axis in zip(three_operands(2), in_axes, strict=True)
    ]
    pools = functools.partial(pool_by_threes, implementation=implementation), plain_weighted
    for wrap in (
        lambda f: jax.vmap(with_gradients(f), in_axes),
        lambda f: with_gradients(jax.vmap(f, in_axes)),
    ):
        for actual, expected in zip(*(jax.jit(wrap(f))(*operands) for f in pools), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.cpu
@pytest.mark.parametrize("split", [(0,), (1,), (2,), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("kind", ["auto", "explicit", "manual"])
@pytest.mark.usefixtures("quick_compiles")
def test_any_of_the_operands_may_be_the_sharded_one(kind, split):
    axis_type = jax.sharding.AxisType.Auto if kind == "auto" else jax.sharding.AxisType.Explicit
    operands = [a if i in split else a[0] for i, a in enumerate(three_operands(4))]
    in_axes = tuple(0 if i in split else None for i in range(3))
    expected = with_gradients(jax.vmap(plain_weighted, in_axes))(*operands)
    specs = tuple(jax.P("d") if i in split else jax.P() for i in range(3))

    def on_one_device(*shards):
        return pool_by_threes(*(a[0] if i in split else a for i, a in enumerate(shards)))[None]

    with jax.set_mesh(jax.make_mesh((4,), ("d",), axis_types=(axis_type,))):
        pool = jax.vmap(pool_by_threes, in_axes)
        if kind == "manual":
            pool = jax.shard_map(on_one_device, in_specs=specs, out_specs=jax.P("d"))
        operands = [*map(jax.device_put, operands, specs)]
        compiled = jax.jit(with_gradients(pool)).lower(*operands).compile()
        for a, b in zip(compiled(*operands), expected, strict=True):
            np.testing.assert_allclose(a, b, atol=2e-5)
    assert "all-gather" not in compiled.as_text()
    assert ("jaxpool_weighted_pool" in compiled.as_text()) == (kind == "manual")


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "shape, axes, shared, window",
    [
        ((3, 70, 300), (1,), (2,), (70,)),
        ((2, 6, 40, 40), (2, 3), (1,), (3, 3)),
        ((2, 40, 40, 3), (1, 2), (0, 3), (5, 5)),
        ((30, 20, 40), (0,), (2,), (4,)),
    ],
    ids=str,
)
def test_masks_make_no_copy_of_the_input(shape, axes, shared, window, dtype):
    mask = random_array([1 if d in shared else n for d, n in enumerate(shape)]) > -0.5
    x = np.where(mask, random_array(shape, dtype), np.nan).astype(jnp.dtype(dtype))
    pool = functools.partial(jaxpool.masked_avg_pool, window_shape=window, axes=axes, fill_value=0)
    compiled = jax.jit(pool).lower(x, mask).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * x.size / 2
    oracle = fixed(shape, list(axes), window[0]).oracle
    shares = oracle.forward(np.broadcast_to(mask, shape)).clip(min=1e-30)
    assert_pooled(compiled(x, mask), lambda x: oracle.forward(np.where(mask, x, 0)) / shares, x)


@pytest.mark.cpu
@pytest.mark.parametrize("seed", range(32))
@pytest.mark.usefixtures("quick_compiles")
def test_operands_that_are_sharded_differently(seed):
    rng = random.Random(seed)
    windows = rng.choice([(3, 1, "SAME"), (2, 2, "VALID"), (8, 8, "VALID")])
    options = {"axes": rng.choice([0, 1, (0, 1)]), "implementation": rng.choice([None, "xla"])}
    full = jaxpool.avg_pool(np.ones((8, 16)), *windows, **options).shape
    shapes = (8, 16), rng.choice([(8, 16), (8, 1), (1, 16)]), rng.choice([(), full, (full[0], 1)])
    operands = [random_array(shape, seed=i) for i, shape in enumerate(shapes)]
    operands[1] = np.where(operands[1] > 0, operands[1] + 1, 0)

    def step(**own):
        pool = functools.partial(jaxpool.weighted_avg_pool, **(options | own))
        return jax.jit(with_gradients(lambda x, w, fill: pool(x, w, *windows, fill_value=fill)))

    f, expected = step(), step(implementation="ffi")(*operands)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        for i, shape in enumerate(shapes):
            spec = jax.P(
                *(
                    name if n % 2 == 0 and rng.random() < 0.5 else None
                    for n, name in zip(shape, "ab", strict=False)
                )
            )
            operands[i] = jax.device_put(operands[i], spec) if any(spec) else operands[i]
        for actual, wanted in zip(f(*operands), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-4)


def test_linear_in_the_fill_value_too(implementation):
    def pool(x, fill):
        mask, options = np.array([1, 1, 0, 0, 1, 0]), {"axes": 0, "implementation": implementation}
        return jaxpool.masked_avg_pool(x, mask, 2, 2, fill_value=fill, **options)

    x, g = jnp.arange(6.0), jnp.array([2.0, 3, 5])
    dx, dfill = jax.linear_transpose(pool, x, 1.0)(g)
    assert (dx.tolist(), dfill) == ([1, 1, 0, 0, 5, 0], 3)
    assert jax.linear_transpose(functools.partial(pool, x), 1.0)(g) == (3,)
    infinite = functools.partial(pool, x.at[0].set(jnp.inf))
    assert jax.jvp(infinite, (0.0,), (1.0,))[1].tolist() == [0, 1, 0]


def test_a_nan_that_is_in_no_mean_leaves_the_gradient_of_its_weight_zero():
    def total(w):
        x = jnp.array([1, 2, jnp.nan, 4, jnp.nan])
        return jaxpool.weighted_avg_pool(x, w, 2, 2, axes=0, min_count=2, fill_value=0).sum()

    assert jax.grad(total)(jnp.array([1.0, 1, 1, 0, 1])).tolist() == [-0.25, 0.25, 0, 0, 0]


def test_rank_zero():
    assert jaxpool.masked_avg_pool(jnp.float32(2), True, (), axes=()) == 2


def test_symbolic_size_as_the_fill_value():
    pool = jax.jit(lambda x: jaxpool.masked_avg_pool(x, x > 0, 2, axes=1, fill_value=x.shape[0]))
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2"), "float32")
    exported = jax.export.export(pool, disabled_checks=jaxpool.EXPORT_DISABLED_CHECKS)(operand)
    assert exported.call(jnp.zeros((3, 2))).tolist() == [[3]] * 3
