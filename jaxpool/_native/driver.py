"""Asks NVIDIA's driver what it can run. The build reads this file too, so it imports no JAX."""

import ctypes
import re
from collections.abc import Sequence

_LIBRARY = "libcuda.so.1"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # values of CUdevice_attribute


def _ask(function: str, *arguments: int) -> int:
    """Calls a driver function, and returns the int it writes to its first argument, or else 0."""
    answer = ctypes.c_int()
    getattr(ctypes.CDLL(_LIBRARY), function)(ctypes.byref(answer), *arguments)
    return answer.value


def version() -> int:
    """The latest CUDA that the driver supports, such as 13020 for 13.2. With no driver it is 0."""
    try:
        return _ask("cuDriverGetVersion")
    except OSError:
        return 0


def _cards() -> list[int]:
    """The visible GPUs' architectures, such as 90 for sm_90. Asking allocates no GPU memory."""
    ctypes.CDLL(_LIBRARY).cuInit(0)
    devices = [_ask("cuDeviceGet", i) for i in range(_ask("cuDeviceGetCount"))]
    return [
        10 * _ask("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        + _ask("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        for device in devices
    ]


def name_of(cuda_version: int) -> str:
    return f"CUDA {cuda_version // 1000}.{cuda_version % 1000 // 10}"


def _serves(architecture: str, card: int, *, compiles_ptx: bool) -> bool:
    """Whether code built for `architecture` runs on a GPU of architecture `card`.

    `architecture` is in CMake's notation: 80-real is machine code, 80-virtual is PTX, 80 is both.
    """
    built = int(re.split(r"\D", architecture)[0])
    has_code = not architecture.endswith("-virtual") and built // 10 == card // 10
    has_ptx = not architecture.endswith("-real") and compiles_ptx
    return built <= card and (has_code or has_ptx)


def obstacle(toolkit: int, architectures: Sequence[str]) -> str | None:
    """Why kernels built with `toolkit` for `architectures` cannot run here, and the remedy.

    The result is None if they can run. It is also None on a machine with no driver, which can only
    be compiling for another machine.
    """
    driver = version()
    if not driver:
        return None
    if driver // 1000 < toolkit // 1000:
        return (
            f"the NVIDIA driver supports only {name_of(driver)}. Upgrade it, or rebuild jaxpool "
            "with an nvcc of that version and -Ccmake.define.JAXPOOL_CUDA=ON"
        )
    for card in _cards():
        if not any(_serves(a, card, compiles_ptx=driver >= toolkit) for a in architectures):
            return (
                f"this build has no code for a GPU of sm_{card}. Rebuild jaxpool with an nvcc "
                "that knows it and -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=native"
            )
    return None
