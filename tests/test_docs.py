"""Runs the Python examples of each page, in order, and follows its links."""

import re

import pytest
from pages import PAGES, run_examples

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
