"""What the build and the default make of an NVIDIA driver, against a stand-in for one."""

import importlib
import subprocess
import types

import jax
import pytest
from pages import ROOT

import jaxpool
from jaxpool._native import driver as nvidia
from jaxpool._native import handlers

BUILD = 13050, ["75-real", "80-real", "90", "120-real"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libfake.so"
    source = ROOT / "tests/native/fake_driver.cc"
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", path], check=True)
    return str(path)


@pytest.fixture
def install(library, monkeypatch):
    def install(driver):
        monkeypatch.setattr(nvidia, "_LIBRARY", library if driver else "libabsent.so")
        monkeypatch.setenv("FAKE_DRIVER", driver)
        handlers.cuda_obstacle.cache_clear()
        jax.clear_caches()

    yield install
    install("")


@pytest.mark.parametrize(
    "driver, reason",
    [
        ("", None),
        ("13000", None),
        ("13000 90 86 75 121", None),
        ("14000 90", None),
        ("13050 110", None),
        ("12080 90", "supports only CUDA 12.8"),
        ("13000 90 70", "no code for a GPU of sm_70"),
        ("13000 110", "no code for a GPU of sm_110"),  # the PTX is too new for this driver
    ],
)
def test_obstacle(install, driver, reason):
    install(driver)
    found = nvidia.obstacle(*BUILD)
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    "driver, words",
    [
        ("13000 90", "built with CUDA 13.5\n"),
        ("", "there is no NVIDIA driver"),
        ("12080 90", "GPUs use the XLA lowering: the NVIDIA driver supports only CUDA 12.8"),
    ],
)
def test_show_config_says_why(install, monkeypatch, capsys, driver, words):
    module = types.SimpleNamespace(TOOLKIT=BUILD[0], ARCHITECTURES=" ".join(BUILD[1]))
    monkeypatch.setitem(handlers.MODULES, "cuda", module)
    install(driver)
    jaxpool.show_config()
    assert words in capsys.readouterr().out


@pytest.mark.skipif("cuda" not in handlers.MODULES, reason="CUDA is not built")
@pytest.mark.parametrize("driver, reason", [("11080 90", "CUDA 11.8"), ("13000 35", "sm_35")])
def test_the_default_uses_xla_where_the_kernels_cannot_run(install, driver, reason):
    def lowered(implementation):
        def pool(x):
            return jaxpool.avg_pool(x, (11, 11), implementation=implementation)

        x = jax.ShapeDtypeStruct((8, 64, 64, 3), "float32")
        return (
            jax.jit(jax.value_and_grad(lambda x: pool(x).sum()))
            .trace(x)
            .lower(lowering_platforms=("cuda",))
        )

    install("99000 90")
    assert "custom_call @jaxpool" in lowered(None).as_text()
    install(driver)
    assert "custom_call @jaxpool" not in lowered(None).as_text()
    with pytest.raises(ValueError, match=reason):
        lowered("ffi")


@pytest.mark.parametrize(
    "driver, switch, fetches",
    [
        (13000, None, True),
        (13000, "OFF", False),
        (0, None, False),
        (0, "ON", True),
        (12080, None, False),
        (12080, "on", False),
    ],
)
def test_when_the_build_fetches_nvcc(monkeypatch, driver, switch, fetches):
    pytest.importorskip("scikit_build_core")
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.setattr("build_backend._driver", driver)
    backend = importlib.import_module("build_backend")
    settings = {"cmake.define.JAXPOOL_CUDA": switch} if switch else None
    for hook in backend.get_requires_for_build_wheel, backend.get_requires_for_build_editable:
        assert any("nvcc" in name for name in hook(settings)) == fetches
