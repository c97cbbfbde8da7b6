"""oneDNN 3 as a peer, from the folder `DNNLROOT` or else from the system, if it is there."""

import ctypes
import functools
import multiprocessing
import os
import pathlib
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.harness import native
from benchmarks.harness.timing import Contender
from benchmarks.harness.workloads import Row

_SOURCE = pathlib.Path(__file__).with_suffix(".cc")
_PROBE = "#include <dnnl_version.h>\nstatic_assert(DNNL_VERSION_MAJOR >= 3);"


@functools.cache
def library() -> ctypes.CDLL | None:
    flags = []
    if root := os.environ.get("DNNLROOT"):  # asked for, so a failure is an error
        flags = ["-isystem", f"{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
    elif not native.compiles(_PROBE):
        if not multiprocessing.parent_process():  # which has said so
            print("oneDNN 3 is not installed, and is left out of the peers", file=sys.stderr)
        return None
    shim = native.load(_SOURCE, *flags, "-ldnnl")
    pointer = ctypes.c_void_p
    shim.create.argtypes = [ctypes.c_int, pointer, *[ctypes.c_bool] * 4, pointer, pointer]
    shim.create.restype = pointer
    shim.run.argtypes = shim.destroy.argtypes = [pointer]
    return shim


def contenders(row: Row, operand: jax.Array) -> dict[str, Contender]:
    row, shim = row.as_fixed(), library()
    if not shim or row.adaptive:
        return {}
    low, high = zip(*row.pads_with_overhang, strict=True)
    shapes = [row.batch, row.channels, *row.size, row.batch, row.channels, *row.pooled_size]
    sizes = np.array([*shapes, *row.window, *row.strides, *low, *high], np.int64)
    source = torch.from_dlpack(operand)
    result = torch.empty(row.result_shape, dtype=source.dtype)
    # To oneDNN the overhang of ceil mode is padding, and it must not count.
    count_include_pad = row.count_include_pad and (any(low) or not any(high))
    pooling = shim.create(
        len(row.size),
        sizes.ctypes.data,
        row.channels_last,
        row.dtype == "bfloat16",
        count_include_pad,
        row.backward,
        source.data_ptr(),
        result.data_ptr(),
    )
    if not pooling:
        return {}

    def run(_keep_alive: torch.Tensor = source) -> torch.Tensor:
        shim.run(pooling)
        return result

    weakref.finalize(run, shim.destroy, pooling)
    return {"oneDNN": Contender(run, lambda y: jnp.from_dlpack(y.float()))}
