"""XLA's own GPU compiler finds the handlers, and partitions their calls."""

import re

import jax
import numpy as np
import pytest
from geometries import adaptive, fixed, value_and_vjp
from jax.sharding import AxisType, Mesh, NamedSharding

from benchmarks.gpu import h100
from jaxpool._lowering import custom_call

SHAPE = (8, 32, 32, 16)
CASE = fixed(SHAPE, [1, 2], 3, 1, 1)


def both_directions(case):
    pool = case.function("ffi")
    return lambda x: value_and_vjp(pool, x, pool(x))


def test_the_handlers_are_found():
    text = h100.compile_for(both_directions(CASE), SHAPE, "float32").as_text()
    for direction in "forward", "backward":
        assert f'custom_call_target="jaxpool_avg_pool_{direction}_v3"' in text


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_handlers_of_stored_version_1_programs_are_found(direction):
    name = f"jaxpool_avg_pool_{direction}_v1"
    attributes = custom_call.attributes(CASE.pooling)
    del attributes["mode"], attributes["size"]
    call = jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(SHAPE, "float32"))
    assert name in h100.compile_for(lambda x: call(x, **attributes), SHAPE, "float32").as_text()


def test_stages_divide_in_float64():
    case = adaptive((1, 400, 401, 1), [1, 2], 2, 3)
    text = h100.compile_for(case.function(), case.shape, "float32").as_text()
    assert re.search(r"f64\S+ divide\(", text)


def test_a_missing_handler_would_be_noticed():
    def call(x):
        return jax.ffi.ffi_call("jaxpool_unregistered", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="jaxpool_unregistered"):
        h100.compile_for(call, SHAPE, "float32")


@pytest.mark.parametrize("case", [CASE, adaptive(SHAPE, [1, 2], 1, 1)], ids=str)
@pytest.mark.parametrize(
    "kind, spec",
    [
        (AxisType.Auto, jax.P("d")),
        (AxisType.Auto, jax.P(None, None, None, "d")),
        (AxisType.Explicit, jax.P("d")),
        (AxisType.Explicit, jax.P(None, "d")),
        (AxisType.Explicit, jax.P(None, None, None, "d")),
    ],
    ids=str,
)
def test_four_devices_need_no_all_gather(kind, spec, case):
    mesh = Mesh(np.array(h100.devices(4)), ("d",), axis_types=(kind,))
    operand = jax.ShapeDtypeStruct(SHAPE, "float32", sharding=NamedSharding(mesh, spec))
    text = jax.jit(both_directions(case)).lower(operand).compile().as_text()
    assert "jaxpool_avg_pool_forward_v3" in text
    assert "all-gather" not in text


@pytest.mark.parametrize("stride, dtype, kernels", [(1, "bfloat16", 1), (2, "float32", 2)])
def test_only_strided_gradients_store_their_sums_between_the_axes(stride, dtype, kernels):
    case = fixed((64, 56, 56, 64), [1, 2], 3, stride, 1)
    gradient = jax.linear_transpose(case.function("xla"), jax.ShapeDtypeStruct(case.shape, dtype))
    text = h100.compile_for(gradient, case.result_shape, dtype).as_text()
    assert text.partition("ENTRY")[2].count(" fusion(") == kernels
    assert text.count(" reduce-window(") == 2


def test_an_axis_of_one_tap_takes_no_kernel():
    case = fixed((64, 56, 56, 64), [1, 2], 3, window_shape=[1, 3], strides=[1, 2])
    operand = jax.ShapeDtypeStruct(case.shape, "float32")
    gradient = jax.linear_transpose(case.function("xla"), operand)
    compiled = h100.compile_for(gradient, case.result_shape, "float32")
    assert compiled.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "case, by_default, in_xla",
    [
        (fixed((64, 744), [1], 25), "slice", "slice"),
        (fixed((64, 48, 1), [1], 9), "slice", "slice"),
        (fixed((64, 743), [1], 24), "custom-call", "slice"),
        (fixed((64, 743), [1], 25), "custom-call", "reduce-window"),
        (fixed((64, 744), [1], 25, 1, 12), "custom-call", "reduce-window"),
        (fixed((64, 744, 3), [1], 25), "custom-call", "reduce-window"),
    ],
    ids=str,
)
def test_moving_averages_are_slices_where_threads_share_their_loads(
    case, by_default, in_xla, dtype
):
    for implementation, wanted in (None, by_default), ("xla", in_xla):
        text = h100.compile_for(case.function(implementation), case.shape, dtype).as_text()
        assert set(re.findall(r" (slice|custom-call|reduce-window)\(", text)) == {wanted}


@pytest.mark.parametrize("pad_mode", ["edge", "wrap"])
def test_slices_read_one_padded_array(pad_mode):
    case = fixed((4096, 720), [1], 25, 1, 12, pad_mode=pad_mode)
    compiled = h100.compile_for(case.function(), case.shape, "float32")
    assert " reduce-window(" not in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes < 1.1 * 4096 * 744 * 4


def test_the_partitioner_gets_no_slice_for_each_tap():
    case = fixed((64, 4096), [1], 25)
    mesh = Mesh(np.array(h100.devices(4)), ("d",), axis_types=(AxisType.Auto,))
    sharding = NamedSharding(mesh, jax.P(None, "d"))
    operand = jax.ShapeDtypeStruct(case.shape, "float32", sharding=sharding)
    text = jax.jit(case.function("xla")).lower(operand).compile().as_text()
    assert text.partition("ENTRY")[2].count(" fusion(") < 10
