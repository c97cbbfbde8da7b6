"""The deployment page's recipe, on a Vulkan device. `make test-vulkan` runs this."""

import functools
import pathlib
import re
import subprocess

import jax
import numpy as np
import pytest
from geometries import adaptive, fixed, random_array, value_and_vjp
from oracle import assert_pooled

pytestmark = pytest.mark.vulkan

PAGE = (pathlib.Path(__file__).parents[2] / "docs/deployment.md").read_text()
SECTION = PAGE.partition("\n## Vulkan")[2].partition("\n## ")[0]
PYTHON, SHELL = (re.search(rf"(?s)```{kind}\n(.*?)```", SECTION)[1] for kind in ("python", "sh"))

SHAPE = (2, 20, 36, 3)
CASES = {
    "tiled": fixed(SHAPE, [1, 2], 2, 2),
    "ceil mode": fixed(SHAPE, [1, 2], 3, 2, 1, ceil_mode=True, count_include_pad=False),
    "dilated": fixed(SHAPE, [1, 2], 3, 1, 2, 2),
    "long": fixed(SHAPE, [1, 2], 19, 3, 9),
    "reflect": fixed(SHAPE, [1, 2], 5, 1, 2, pad_mode="reflect"),
    "adaptive": adaptive(SHAPE, [1, 2], 14, 5),
    "global": adaptive(SHAPE, [1, 2], 1, 1),
}


def run_and_check(case):
    subprocess.run(["bash", "-ec", SHELL], check=True)
    assert_pooled(np.load("y.npy"), case.oracle.forward, np.load("x.npy"))
    assert_pooled(np.load("dx.npy"), case.oracle.backward, np.load("dy.npy"))


def test_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(f"import jax, jaxpool\n{PYTHON}", {})
    run_and_check(fixed((8, 16, 16, 3), [1, 2], 3, 2, (0, 1)))


@pytest.mark.parametrize("name", CASES)
def test_other_poolings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = CASES[name]
    x, dy = random_array(case.shape), random_array(case.result_shape, seed=1)
    both = jax.jit(functools.partial(value_and_vjp, case.function("xla")))
    pathlib.Path("pool.mlir").write_text(both.lower(x, dy).as_text())
    np.save("x.npy", x)
    np.save("dy.npy", dy)
    run_and_check(case)
