"""Compiles for an H100 with XLA's own GPU compiler. It needs no GPU, and runs nothing.

Import this before JAX starts. It needs jaxlib's CUDA plugin and the toolkit, but no driver.
"""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental import topologies

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ["XLA_FLAGS"] = (
    f"--xla_gpu_cuda_data_dir={os.environ.get('CUDA_HOME', '/usr/local/cuda')}"
)
jax.config.update("jax_platforms", "cpu")

_DEVICE = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{ major: 9 }",
}


@functools.cache
def devices(count: int = 1) -> list[Any]:
    jax.devices()  # finds the plugin
    fields = " ".join(f"{name}: {value}" for name, value in _DEVICE.items())
    target = (
        f"gpu_device_info {{ {fields} }} dnn_version_info {{ major: 9 }} "
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"'
    )
    layout = f"1x1x{count}"
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=target, topology=layout
    ).devices


def compile_for(f: Callable[..., Any], shape: Sequence[int], dtype: str) -> jax.stages.Compiled:
    sharding = jax.sharding.SingleDeviceSharding(devices()[0])
    return jax.jit(f).lower(jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)).compile()
