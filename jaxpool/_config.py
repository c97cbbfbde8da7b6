"""Reports how jaxpool was built and what it runs on."""

import importlib.metadata
import platform

import jax
import jaxlib

from jaxpool import _native

__version__ = importlib.metadata.version("jaxpool")


def show_config() -> None:
    """Prints the versions, the CPU instruction set in use and whether CUDA is built."""
    cpu = _native.PLATFORMS["cpu"]
    cuda = _native.PLATFORMS.get("cuda")
    rows = {
        "jaxpool": __version__,
        "jax": jax.__version__,
        "jaxlib": f"{jaxlib.__version__} (built against {cpu.JAXLIB_VERSION})",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "CPU instruction set": cpu.INSTRUCTION_SET,
        "CUDA": f"built with {cuda.TOOLKIT}" if cuda else "not built; GPUs use the XLA lowering",
    }
    for name, value in rows.items():
        print(f"{name}: {value}")
