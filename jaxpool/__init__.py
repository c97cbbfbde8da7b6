"""Fast average pooling for JAX.

The public names are those exported here and by the front ends `jaxpool.torch` and `jaxpool.onnx`.
The folders are private layers, and each imports only from those listed after it:

- `_api` checks the arguments and describes the windows as a `Pooling`.
- `_primitives` defines the JAX primitives and their transformation rules.
- `_lowering` turns a primitive into custom calls or plain XLA operations.
- `_native` loads the compiled kernels.
- `_core` holds the geometry, dtypes and array helpers that the layers share.
"""

from jaxpool import onnx, torch
from jaxpool._api.average import avg_pool, quantized_avg_pool
from jaxpool._api.config import __version__, show_config
from jaxpool._api.moments import cov_pool, var_pool
from jaxpool._api.resize import adaptive_avg_pool, area_resize
from jaxpool._api.weighted import masked_avg_pool, weighted_avg_pool
from jaxpool._api.window import Window
from jaxpool._native.handlers import EXPORT_DISABLED_CHECKS

__all__ = [
    "EXPORT_DISABLED_CHECKS",
    "Window",
    "__version__",
    "adaptive_avg_pool",
    "area_resize",
    "avg_pool",
    "cov_pool",
    "masked_avg_pool",
    "onnx",
    "quantized_avg_pool",
    "show_config",
    "torch",
    "var_pool",
    "weighted_avg_pool",
]
