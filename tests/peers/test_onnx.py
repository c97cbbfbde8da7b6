"""`jaxpool.onnx` against ONNX's own node tests, and against ONNX Runtime."""

import importlib
import math
import random

import jax
import numpy as np
import onnxruntime
import pytest
from geometries import random_array
from onnx import TensorProto, helper
from onnx.backend.test.case import node

import jaxpool

for operator in "averagepool", "globalaveragepool":
    importlib.import_module(f"{node.__name__}.{operator}")  # generates the tests
NODE_TESTS = {test.name: test for test in node._NodeTestCases}
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
OPERATORS = {
    "AveragePool": jaxpool.onnx.average_pool,
    "GlobalAveragePool": jaxpool.onnx.global_average_pool,
}


def unpack(test):
    (operation,), (((x,), (y,)),) = test.model.graph.node, test.data_sets
    return (
        operation.op_type,
        {a.name: helper.get_attribute_value(a) for a in operation.attribute},
        x,
        y,
    )


def run_in_onnx_runtime(x, **attributes):
    values = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph(
        [helper.make_node("AveragePool", ["x"], ["y"], **attributes)], "pool", *values
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def test_every_node_test_is_found():
    assert len(NODE_TESTS) == 26


@pytest.mark.parametrize("name", sorted(NODE_TESTS.keys() - {COUNTS_OVERHANG}))
def test_node(name):
    test = NODE_TESTS[name]
    operator, attributes, x, y = unpack(test)
    np.testing.assert_allclose(
        OPERATORS[operator](x, **attributes), y, test.rtol, test.atol, strict=True
    )


def test_node_that_counts_the_overhang():
    test = NODE_TESTS[COUNTS_OVERHANG]
    _, attributes, x, y = unpack(test)
    ours = jaxpool.onnx.average_pool(x, **attributes)
    np.testing.assert_allclose(ours, run_in_onnx_runtime(x, **attributes), atol=1e-6)
    assert not np.allclose(ours, y, atol=1e-3)
    window = attributes["kernel_shape"]
    theirs = jaxpool.avg_pool(
        x,
        window,
        attributes["strides"],
        axes=(2, 3, 4),
        dilation=attributes["dilations"],
        ceil_mode=True,
        divisor_override=math.prod(window),
    )
    np.testing.assert_allclose(theirs, y, test.rtol, test.atol)


def random_node(seed):
    """An input and attributes that ONNX Runtime runs, and on which every window counts a cell."""
    rng = random.Random(seed)
    auto_pad = rng.choice(["NOTSET", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])
    ceil_mode, explicit = rng.randint(0, 1), auto_pad in ("NOTSET", "")
    rank, axes = rng.randint(1, 3), []
    while len(axes) < rank:
        size, kernel, stride = rng.randint(1, 14), rng.randint(1, 5), rng.randint(1, 8)
        dilation = rng.choice([1, 1, 2, 3])
        low, high = (rng.randrange(kernel) if explicit else 0 for _ in range(2))
        spare = low + size + high - (kernel - 1) * dilation - 1
        # The cases in which ONNX Runtime departs from the specification have tests of their own.
        if auto_pad.startswith("SAME"):
            total = (math.ceil(size / stride) - 1) * stride + kernel - size
            skip = dilation > 1 or (auto_pad == "SAME_LOWER" and total < 0 and total % 2 == 0)
        else:
            skip = spare < -stride or (-stride < spare < 0 and not ceil_mode) or size < dilation
        if not skip:
            axes.append((size, kernel, stride, dilation, low, high))
    sizes, kernel, strides, dilations, lows, highs = zip(*axes, strict=True)
    attributes = {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "auto_pad": auto_pad.encode(),
        "ceil_mode": ceil_mode,
        "count_include_pad": rng.randint(0, 1),
    }
    return random_array((2, 3, *sizes)), attributes | ({"pads": lows + highs} if explicit else {})


@pytest.mark.parametrize("seed", range(120))
def test_random_node(seed):
    x, attributes = random_node(seed)
    expected = run_in_onnx_runtime(x, **attributes)
    np.testing.assert_allclose(
        jaxpool.onnx.average_pool(x, **attributes), expected, atol=1e-6, strict=True
    )


def ramp(size):
    return np.arange(1, size + 1, dtype=np.float32).reshape(1, 1, size)


def pool_ramp(size, **attributes):
    return jaxpool.onnx.average_pool(ramp(size), **attributes)[0, 0].tolist()


@pytest.mark.parametrize(
    "size, attributes, expected",
    [
        (8, {"strides": [4], "auto_pad": "SAME_UPPER"}, [2.5, 6.5]),
        (11, {"strides": [6], "auto_pad": "SAME_UPPER"}, [2.5, 8.5]),
        (11, {"strides": [6], "auto_pad": "SAME_LOWER"}, [2.5, 8.5]),
        (3, {"auto_pad": "", "pads": [1, 0]}, [1, 1.5, 2.5]),
        (3, {"auto_pad": b""}, [1.5, 2.5]),
        (5, {"strides": [2], "auto_pad": "VALID", "ceil_mode": 1}, [1.5, 3.5, 5]),
        (1, {}, []),
    ],
    ids=str,
)
def test_corner_that_onnx_runtime_shares(size, attributes, expected):
    assert pool_ramp(size, kernel_shape=[2], **attributes) == expected
    assert run_in_onnx_runtime(ramp(size), kernel_shape=[2], **attributes).tolist() == [[expected]]


@pytest.mark.parametrize(
    "size, attributes, specified, onnx_runtime",
    [
        (5, {"dilations": [2], "auto_pad": "SAME_UPPER"}, [2, 2, 3, 4, 4], [2, 3, 4, 4]),
        (8, {"strides": [4], "auto_pad": "SAME_LOWER"}, [2.5, 6.5], [1.5, 5.5]),
        (1, {"strides": [2]}, [], [1]),
    ],
    ids=str,
)
def test_departure_of_onnx_runtime(size, attributes, specified, onnx_runtime):
    assert pool_ramp(size, kernel_shape=[2], **attributes) == specified
    theirs = run_in_onnx_runtime(ramp(size), kernel_shape=[2], **attributes)
    assert theirs.tolist() == [[onnx_runtime]]


@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize("end", [2, 3, 6])
def test_ceil_mode_drops_windows_that_start_in_the_end_padding(end, count_include_pad):
    attributes = {"kernel_shape": [2], "strides": [2], "pads": [0, end], "ceil_mode": 1}
    attributes["count_include_pad"] = count_include_pad
    assert pool_ramp(4, **attributes) == [1.5, 3.5]
    assert pool_ramp(5, **attributes) == [1.5, 3.5, 2.5 if count_include_pad else 5]


def test_floor_mode_keeps_windows_that_start_in_the_end_padding():
    attributes = {"kernel_shape": [2], "strides": [2], "pads": [0, 2], "count_include_pad": 1}
    assert pool_ramp(4, **attributes) == [1.5, 3.5, 0]


def test_cropping_adds_no_operation():
    def pool(x):
        return jaxpool.onnx.average_pool(x, kernel_shape=[2], strides=[4], auto_pad="SAME_UPPER")

    assert len(jax.make_jaxpr(pool)(ramp(8)).eqns) == 1


@pytest.mark.parametrize(
    "attributes, message",
    [
        ({"auto_pad": "SAME"}, "auto_pad='SAME'"),
        ({"auto_pad": "VALID", "pads": [1, 1]}, "cannot be combined"),
        ({"pads": [1]}, "pads=.*need 2"),
        ({"pads": [-1, 0]}, "pads=.*at least 0"),
        ({"kernel_shape": [2, 2]}, "kernel_shape=.*need 1"),
        ({"kernel_shape": [7]}, "fits no window"),
        ({"pads": [2, 0]}, "no cell to count"),
    ],
)
def test_refusal(attributes, message):
    with pytest.raises(ValueError, match=message):
        jaxpool.onnx.average_pool(np.ones((1, 1, 5)), **{"kernel_shape": [2]} | attributes)
