"""Runs the Python examples of each page, in order, and follows its links."""

import contextlib
import functools
import os
import pathlib
import re
import tempfile

import numpy as np
import pytest

ROOT = pathlib.Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@functools.cache
def run_examples(name):
    os.environ["KERAS_BACKEND"] = "jax"
    variables = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in re.findall(r"(?s)```python\n(.*?)```", PAGES[name].read_text()):
            exec(compile(example, name, "exec"), variables)
    return variables


@pytest.mark.parametrize(
    "name", [n for n, page in PAGES.items() if "```python" in page.read_text()]
)
def test_examples(name):
    assert "jaxpool" in run_examples(name)


@pytest.mark.parametrize("library", ["mxnet", "tensorflow"])
def test_recipes_match_the_recorded_results(library):
    variables = run_examples("coming-from.md")
    for name, recorded in np.load(ROOT / f"tests/data/{library}.npz").items():
        np.testing.assert_allclose(variables[name], recorded, atol=1e-6, strict=True)


def test_int8_recipe_matches_the_recorded_result():
    recorded = np.load(ROOT / "tests/data/tflite_int8.npz")["4 3 SAME"]
    found = run_examples("coming-from.md")["like_tflite_int8"]
    np.testing.assert_array_equal(found, recorded, strict=True)


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[name].read_text()):
        target = PAGES[name].parent / (path or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
