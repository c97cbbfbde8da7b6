import pathlib
import subprocess
import sys
import textwrap

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cpu") and jax.default_backend() != "cpu":
        pytest.skip("is about the CPU back end")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ValueError as error:
        if jax.default_backend() == "gpu" and "no custom call for area_resize" in str(error):
            pytest.skip("CUDA has no kernel for area_resize")
        raise


@pytest.fixture
def run_python(tmp_path, monkeypatch):
    """Runs a script in a new interpreter, outside the checkout, and returns what it printed."""
    monkeypatch.setenv("PYTHONPATH", str(pathlib.Path(__file__).parent), prepend=":")

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(params=["ffi", "xla"])
def implementation(request):
    return request.param
