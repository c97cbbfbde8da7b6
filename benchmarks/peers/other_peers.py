"""PyTorch, in the row's own memory layout, and ONNX Runtime."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper

from benchmarks.harness.timing import Contender
from benchmarks.harness.workloads import Row

aten = torch.ops.aten


def _torch_operations(row: Row, cells: torch.Tensor) -> dict[str, Callable[..., torch.Tensor]]:
    """The operators themselves, without autograd. A signal is an image of height 1."""
    rank = max(len(row.size), 2)
    ones, zeros = [1] * (rank - len(row.size)), [0] * (rank - len(row.size))
    found: dict[str, Callable[..., torch.Tensor]] = {}
    if row.adaptive and row.backward:
        transpose = getattr(aten, f"_adaptive_avg_pool{rank}d_backward").default
        found["torch adaptive"] = lambda g: transpose(g, cells)
        if math.prod(row.adaptive) == 1:
            found["torch expand"] = lambda g: torch.empty_like(cells).copy_(g / math.prod(row.size))
    elif row.adaptive:
        pool = getattr(torch.nn.functional, f"adaptive_avg_pool{rank}d")
        found["torch adaptive"] = lambda x: pool(x, [*ones, *row.adaptive])
    fixed = row.as_fixed()
    if not fixed.adaptive:
        rest = [*ones, *fixed.window], [*ones, *fixed.strides], [*zeros, *fixed.pads]
        arguments = *rest, fixed.ceil_mode, fixed.count_include_pad, None
        if row.backward:
            backward = getattr(aten, f"avg_pool{rank}d_backward").default
            found["torch"] = lambda g: backward(g, cells, *arguments)
        else:
            forward = getattr(torch.nn.functional, f"avg_pool{rank}d")
            found["torch"] = lambda x: forward(x, *arguments)
    return found


def pytorch(row: Row, operand: jax.Array) -> dict[str, Contender]:
    tensor = torch.from_dlpack(operand)
    dtype, device = tensor.dtype, tensor.device
    # PyTorch has no half-precision 3-D pooling on the CPU.
    widen = len(row.size) == 3 and device.type == "cpu" and row.dtype != "float32"

    def as_torch_sees_it(x: torch.Tensor) -> torch.Tensor:
        x = x.unsqueeze(row.axes[0]) if len(row.size) == 1 else x
        return x.movedim(-1, 1) if row.channels_last else x

    def read(y: torch.Tensor) -> jax.Array:
        y = y.movedim(1, -1) if row.channels_last else y
        return jnp.from_dlpack(y.float().contiguous())

    def run(operation: Callable[..., torch.Tensor]) -> torch.Tensor:
        return operation(x.float()).to(dtype) if widen else operation(x)

    x = as_torch_sees_it(tensor)
    cells = torch.empty(row.shape, dtype=torch.float32 if widen else dtype, device=device)
    return {
        name: Contender(functools.partial(run, operation), read)
        for name, operation in _torch_operations(row, as_torch_sees_it(cells)).items()
    }


def onnx_runtime(row: Row, operand: np.ndarray) -> dict[str, Contender]:
    row = row.as_fixed()
    if row.backward or row.adaptive or row.channels_last or row.dtype != "float32":
        return {}
    if row.window == row.size and not any(row.pads):
        node = helper.make_node("GlobalAveragePool", ["x"], ["y"])
    else:
        node = helper.make_node(
            "AveragePool",
            ["x"],
            ["y"],
            kernel_shape=row.window,
            strides=row.strides,
            pads=row.pads * 2,
            ceil_mode=int(row.ceil_mode),
            count_include_pad=int(row.count_include_pad),
        )
    x = operand.reshape(row.batch, row.channels, *row.size)
    graph = helper.make_graph(
        [node],
        "pool",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)

    def contender(level: Any) -> Contender:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = os.cpu_count()
        options.graph_optimization_level = level
        options.log_severity_level = 3
        runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return Contender(lambda: runtime.run(None, {"x": x}), lambda y: jnp.asarray(y[0]))

    # The highest level wraps the node in changes of layout, which may or may not pay.
    levels = onnxruntime.GraphOptimizationLevel
    return {
        "onnxruntime": contender(levels.ORT_ENABLE_BASIC),
        "onnxruntime, blocked": contender(levels.ORT_ENABLE_ALL),
    }
