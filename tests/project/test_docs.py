"""Runs the Python examples of each page, in order, and follows its links."""

import doctest
import inspect
import re

import jax.numpy as jnp
import pytest
from pages import PAGES, ROOT, run_examples

import jaxpool
from jaxpool._api import average, moments, resize, weighted

WITH_EXAMPLES = [name for name, page in PAGES.items() if "```python" in page.read_text()]


# That page needs the other libraries, so tests/peers runs it.
@pytest.mark.parametrize("name", [name for name in WITH_EXAMPLES if name != "coming-from.md"])
def test_examples(name):
    assert "jaxpool" in run_examples(name)


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[name].read_text()):
        target = PAGES[name].parent / (path or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "module",
    [average, moments, resize, weighted, jaxpool.torch, jaxpool.onnx],
    ids=lambda m: m.__name__,
)
def test_docstring_examples(module):
    results = doctest.testmod(module, extraglobs={"jnp": jnp})
    assert results.attempted and not results.failed


@pytest.mark.parametrize("name", [n for n in jaxpool.__all__ if n.endswith(("pool", "resize"))])
def test_help_is_short_and_has_an_example(name):
    function = getattr(jaxpool, name)
    assert len(str(inspect.signature(function))) < 450
    assert f">>> {name}(" in function.__doc__


@pytest.mark.parametrize("name", PAGES)
def test_files_that_a_page_names(name):
    for path in re.findall(
        r"`((?:benchmarks|ffi|jaxpool|scripts|tests)/[\w./]*)`", PAGES[name].read_text()
    ):
        assert (ROOT / path).exists(), path


def test_the_design_page_lists_the_rows_of_the_kernel_table():
    rows = re.findall(r"ROW\(k(\w+)\)", (ROOT / "ffi/cpu/kernels/table.cc").read_text())
    section = PAGES["design.md"].read_text().split("### Kernels")[1].split("###")[0]
    listed = re.findall(r"(?m)^\| (\w[\w ]*) \|", section)[1:]
    assert [name.replace(" ", "") for name in listed] == [row.lower() for row in rows]
