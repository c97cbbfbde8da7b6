"""Loads the compiled modules and registers their handlers with XLA."""

import functools
import importlib
import importlib.util
import pathlib
from types import ModuleType

import jax
import jaxlib.version

from jaxpool._native import driver

# Exported programs store these names. New attributes or new meanings need new names.
FORWARD_TARGET = "jaxpool_avg_pool_forward_v3"
BACKWARD_TARGET = "jaxpool_avg_pool_backward_v3"
# The same handlers serve every version.
_DIRECTIONS = {
    f"jaxpool_avg_pool_{direction}_v{version}": direction
    for direction in ("forward", "backward")
    for version in (1, 2, 3)
}
# These exist only on the CPU.
MOMENTS_FORWARD_TARGET = "jaxpool_moments_forward_v3"
MOMENTS_BACKWARD_TARGET = "jaxpool_moments_backward_v3"
_MOMENTS = {MOMENTS_FORWARD_TARGET: "moments_forward", MOMENTS_BACKWARD_TARGET: "moments_backward"}

EXPORT_DISABLED_CHECKS = tuple(
    map(jax.export.DisabledSafetyCheck.custom_call, _DIRECTIONS | _MOMENTS)
)


def _load(name: str) -> ModuleType:
    # A handler built against newer jaxlib headers would register without an error, and then break
    # its whole XLA backend.
    module = importlib.import_module(name)
    built = module.JAXLIB_VERSION
    if tuple(map(int, built.split("."))) > jaxlib.version.__version_info__:
        raise ImportError(
            f"{name} was built against jaxlib {built}, but the older {jaxlib.__version__} is "
            "installed. Upgrade jax, or rebuild jaxpool against this jaxlib."
        )
    return module


if not importlib.util.find_spec("jaxpool._cpu"):
    raise ImportError(
        f"{pathlib.Path(__file__).parents[1]} has no compiled module for this Python. In a "
        "checkout, run `pip install -e .`; or run `pip install .` and start Python in another "
        "folder, since the checkout's jaxpool/ shadows the installed package."
    )

MODULES = {"cpu": _load("jaxpool._cpu")}
if importlib.util.find_spec("jaxpool._cuda"):
    MODULES["cuda"] = _load("jaxpool._cuda")


@functools.cache
def cuda_obstacle() -> str | None:
    """Why the CUDA kernels cannot run here, or None if nothing stops them.

    The check initialises the driver, so it runs on first use rather than at import.
    """
    return driver.obstacle(MODULES["cuda"].TOOLKIT, MODULES["cuda"].ARCHITECTURES.split())


for _target, _direction in _DIRECTIONS.items():
    for _platform, _module in MODULES.items():
        _xla_name = "CUDA" if _platform == "cuda" else _platform
        jax.ffi.register_ffi_target(_target, getattr(_module, _direction), platform=_xla_name)
    jax.ffi.register_ffi_target_as_batch_partitionable(_target)
for _target, _handler in _MOMENTS.items():
    jax.ffi.register_ffi_target(_target, getattr(MODULES["cpu"], _handler))
    jax.ffi.register_ffi_target_as_batch_partitionable(_target)

# The weighted targets exist only on the CPU. Exported programs never contain them, so their names
# need no version.
WEIGHTED_FORWARD_TARGET = "jaxpool_weighted_pool_forward"
WEIGHTED_BACKWARD_TARGET = "jaxpool_weighted_pool_backward"
jax.ffi.register_ffi_target(WEIGHTED_FORWARD_TARGET, MODULES["cpu"].weighted_forward)
jax.ffi.register_ffi_target(WEIGHTED_BACKWARD_TARGET, MODULES["cpu"].weighted_backward)
