"""The pages of the manual, and their Python examples."""

import contextlib
import functools
import pathlib
import re
import tempfile

ROOT = pathlib.Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@functools.cache
def run_examples(name):
    variables = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in re.findall(r"(?s)```python\n(.*?)```", PAGES[name].read_text()):
            exec(compile(example, name, "exec"), variables)
    return variables
