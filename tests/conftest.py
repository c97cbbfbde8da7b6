import os
import pathlib
import random
import re
import subprocess
import sys
import textwrap
import time

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)


# Where time is short, as on a GPU: the CUDA tests, and then a fair sample of the rest.
SECONDS, START = float(os.environ.get("TEST_SECONDS", 0)), time.monotonic()


def pytest_collection_modifyitems(items):
    if SECONDS:
        random.Random(0).shuffle(items)
        items.sort(key=lambda item: item.path.name != "test_cuda.py")


def pytest_runtest_setup(item):
    if SECONDS and item.path.name != "test_cuda.py" and time.monotonic() > START + SECONDS:
        pytest.skip("out of time")
    if item.get_closest_marker("cpu") and jax.default_backend() != "cpu":
        pytest.skip("is about the CPU back end")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Both a test and its fixtures may pool."""
    report = yield
    error = str(call.excinfo.value) if call.excinfo else ""
    lacking = re.search("no custom call for (area_resize|a Window|var_pool)", error)
    if lacking and jax.default_backend() == "gpu":
        report.outcome, report.longrepr = "skipped", ("", 0, f"CUDA has {lacking[0]}")
    return report


@pytest.fixture
def quick_compiles():
    """For tests of JAX's rules, not of arithmetic. LLVM's optimiser takes a third of their time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def run_python(request, tmp_path, monkeypatch):
    """Runs a script in a new interpreter, outside the checkout, and returns what it printed.

    The script can import the test's own module, and those in support/.
    """
    for folder in pathlib.Path(__file__).with_name("support"), request.path.parent:
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(params=["ffi", "xla"])
def implementation(request):
    return request.param
