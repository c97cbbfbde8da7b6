"""Fast average pooling for JAX."""

from jaxpool import onnx, torch
from jaxpool._api.average import avg_pool, quantized_avg_pool
from jaxpool._api.config import __version__, show_config
from jaxpool._api.resize import adaptive_avg_pool, area_resize
from jaxpool._api.weighted import masked_avg_pool, weighted_avg_pool
from jaxpool._native.handlers import EXPORT_DISABLED_CHECKS

__all__ = [
    "EXPORT_DISABLED_CHECKS",
    "__version__",
    "adaptive_avg_pool",
    "area_resize",
    "avg_pool",
    "masked_avg_pool",
    "onnx",
    "quantized_avg_pool",
    "show_config",
    "torch",
    "weighted_avg_pool",
]
