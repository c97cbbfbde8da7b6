"""The peers of `quantized_avg_pool`: PyTorch, ONNX Runtime, OpenCV and integer slices in JAX."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from jax import lax
from onnx import TensorProto, helper

from benchmarks.harness.timing import Contender, jax_contender
from benchmarks.harness.workloads import Row

SCALE = 0.05


def onnx_runtime_pool(
    shape: Sequence[int], zero_point: int, **attributes: Any
) -> Callable[[np.ndarray], np.ndarray]:
    """At equal scales, on uint8. It is global if there is no `kernel_shape`."""
    name = "QLinearAveragePool" if "kernel_shape" in attributes else "QLinearGlobalAveragePool"
    inputs = ["x", "scale", "zero", "scale", "zero"]
    graph = helper.make_graph(
        [helper.make_node(name, inputs, ["y"], domain="com.microsoft", **attributes)],
        "pool",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, shape)],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, None)],
        [
            helper.make_tensor("scale", TensorProto.FLOAT, [], [SCALE]),
            helper.make_tensor("zero", TensorProto.UINT8, [], [zero_point]),
        ],
    )
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: runtime.run(None, {"x": x})[0]


def _onnx_runtime(row: Row, q: np.ndarray, zero_point: int) -> Contender:
    attributes: dict[str, Any] = {"channels_last": int(row.channels_last)}
    if row.window != row.size or any(row.pads):
        attributes |= {"kernel_shape": row.window, "strides": row.strides, "pads": row.pads * 2}
        attributes |= {k: int(getattr(row, k)) for k in ("ceil_mode", "count_include_pad")}
    return Contender(functools.partial(onnx_runtime_pool(q.shape, zero_point, **attributes), q))


def _pytorch(row: Row, q: np.ndarray, zero_point: int) -> Contender:
    x, rank = torch.from_numpy(q), max(len(row.size), 2)
    x = x.unsqueeze(row.axes[0]) if len(row.size) == 1 else x
    x = x.movedim(-1, 1) if row.channels_last else x
    x = torch._make_per_tensor_quantized_tensor(x, SCALE, zero_point)
    ones, zeros = [1] * (rank - len(row.size)), [0] * (rank - len(row.size))
    geometry = [*ones, *row.window], [*ones, *row.strides], [*zeros, *row.pads]
    pool = getattr(torch.nn.functional, f"avg_pool{rank}d")

    def read(y: torch.Tensor) -> jax.Array:
        y = y.int_repr()
        return jnp.asarray((y.movedim(1, -1) if row.channels_last else y).contiguous().numpy())

    return Contender(lambda: pool(x, *geometry, row.ceil_mode, row.count_include_pad), read)


def _stacked(images: list[np.ndarray]) -> jax.Array:
    return jnp.asarray(np.stack(images))  # XLA takes minutes to join thousands of arrays


def _opencv(row: Row, q: np.ndarray) -> dict[str, Contender]:
    """One call for each image. Padding and ceil mode are beyond it."""
    channels = row.channels if row.channels_last else 1
    if len(row.size) != 2 or any(row.pads) or channels > 128:
        return {}
    images = q.reshape(-1, *row.size, channels)
    (height, width), (rows, columns) = row.window, row.pooled_size
    if row.strides == (1, 1):
        blur = functools.partial(cv2.blur, ksize=(width, height), anchor=(0, 0))
        return {
            "OpenCV": Contender(
                lambda: [blur(image)[:rows, :columns] for image in images], _stacked
            )
        }
    if row.strides == row.window and (rows * height, columns * width) == row.size:
        shrink = functools.partial(cv2.resize, dsize=(columns, rows), interpolation=cv2.INTER_AREA)
        return {"OpenCV": Contender(lambda: [shrink(image) for image in images], _stacked)}
    return {}


def _slices(row: Row, zero_point: int, q: jax.Array) -> jax.Array:
    """In the narrowest integers that hold the sums. Halves go up, which is cheapest."""
    dtype = "uint16" if np.prod(row.window) <= 256 else "uint32"
    sums, divisors = q.astype(dtype), np.ones((), dtype)
    for i, axis in enumerate(row.axes):
        k, stride, count, n = row.window[i], row.strides[i], row.pooled_size[i], row.size[i]
        pads = [(*row.pads_with_overhang[i], 0) if a == axis else (0, 0, 0) for a in range(q.ndim)]
        zero = zero_point * row.count_include_pad * np.prod(row.window[:i])  # of a padded sum
        sums = lax.pad(sums, np.array(zero, dtype), pads)
        taps = [
            lax.slice_in_dim(sums, t, t + (count - 1) * stride + 1, stride, axis) for t in range(k)
        ]
        sums = functools.reduce(lax.add, taps)
        starts = np.arange(count) * stride - row.pads[i]
        inside = (starts + k).clip(max=n) - starts.clip(min=0)
        counts = k if row.count_include_pad or (inside == k).all() else inside
        divisors = divisors * np.reshape(counts, (-1,) + (1,) * (q.ndim - 1 - axis)).astype(dtype)
    return ((sums + divisors // 2) // divisors).astype(q.dtype)


def contenders(row: Row, q: np.ndarray, zero_point: int) -> dict[str, Contender]:
    slices = jax.jit(functools.partial(_slices, row, zero_point))
    return {
        "integer slices": jax_contender(slices, jnp.asarray(q)),
        "torch": _pytorch(row, q, zero_point),
        "onnxruntime": _onnx_runtime(row, q, zero_point),
        **_opencv(row, q),
    }
