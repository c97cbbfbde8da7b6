"""Compiles and loads the benchmark's C++ files."""

import ctypes
import os
import pathlib
import subprocess
import tempfile


def _compiler() -> str:
    return os.environ.get("CXX", "c++")


def compiles(source: str, *flags: str) -> bool:
    command = [_compiler(), "-x", "c++", "-fsyntax-only", *flags, "-"]
    return subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0


def load(source: pathlib.Path, *flags: str) -> ctypes.CDLL:
    """A C++ file, as a library."""
    with tempfile.TemporaryDirectory() as folder:
        library = pathlib.Path(folder, source.name).with_suffix(".so")
        # It runs only on the machine that builds it, and should be as fast as that can be.
        command = [_compiler(), "-std=c++17", "-O2", "-march=native", "-shared", "-fPIC"]
        subprocess.run([*command, str(source), *flags, "-o", str(library)], check=True)
        return ctypes.CDLL(str(library))
