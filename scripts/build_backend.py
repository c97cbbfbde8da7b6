"""scikit-build-core's backend, which also fetches nvcc where the CUDA kernels are wanted.

Run as a script, it tells CMake whether they are by default.
"""

import os
import pathlib
import runpy
from typing import Any

from scikit_build_core import build

# Its parts must be of one release, or ptxas refuses what nvvm writes.
_TOOLKIT = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.5.*"
_LEAST_DRIVER = 13000

_ROOT = pathlib.Path(__file__).parents[1]
_driver = runpy.run_path(str(_ROOT / "jaxpool/_native/driver.py"))["version"]()


def _toolkit(settings: dict[str, Any] | None) -> list[str]:
    switch = str((settings or {}).get("cmake.define.JAXPOOL_CUDA", "AUTO")).upper()
    is_off = switch in ("OFF", "0", "NO", "N", "FALSE") or (switch == "AUTO" and not _driver)
    # An older driver needs the nvcc that goes with it.
    has_own = "CUDACXX" in os.environ or 0 < _driver < _LEAST_DRIVER
    return [] if is_off or has_own else [_TOOLKIT]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + _toolkit(config_settings)


def get_requires_for_build_editable(config_settings: dict[str, Any] | None = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + _toolkit(config_settings)


def __getattr__(hook: str) -> Any:
    return getattr(build, hook)


if __name__ == "__main__":
    print(_driver >= _LEAST_DRIVER, end="")
