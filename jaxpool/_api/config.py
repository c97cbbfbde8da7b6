"""Reports how jaxpool was built and what it runs on."""

import importlib.metadata
import platform

import jax
import jaxlib

from jaxpool._native import driver, handlers

__version__ = importlib.metadata.version("jaxpool")


def _cuda_status() -> str:
    if "cuda" not in handlers.MODULES:
        return "not built; GPUs use the XLA lowering"
    built = f"built with {driver.name_of(handlers.MODULES['cuda'].TOOLKIT)}"
    if obstacle := handlers.cuda_obstacle():
        return f"{built}, but GPUs use the XLA lowering: {obstacle}"
    return built if driver.version() else f"{built}, but there is no NVIDIA driver"


def show_config() -> None:
    """Prints the versions, the CPU instruction set in use and whether the CUDA kernels can run."""
    cpu = handlers.MODULES["cpu"]
    rows = {
        "jaxpool": __version__,
        "jax": jax.__version__,
        "jaxlib": f"{jaxlib.__version__} (built against {cpu.JAXLIB_VERSION})",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "CPU instruction set": cpu.INSTRUCTION_SET,
        "CUDA": _cuda_status(),
    }
    for name, value in rows.items():
        print(f"{name}: {value}")
