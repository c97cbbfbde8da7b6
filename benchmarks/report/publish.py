"""Rewrites the tables and the chart of docs/benchmarks.md from saved results."""

import argparse
import json
import pathlib
import re
from collections.abc import Mapping

from benchmarks.report import formats, tables
from benchmarks.suites.sections import SECTIONS

PAGE = pathlib.Path(__file__).parents[2] / "docs/benchmarks.md"


def rewritten(text: str, rendered: Mapping[str, str]) -> str:
    """`text` with each table between its markers, `<!-- name -->` and `<!-- /name -->`."""
    for name, table in rendered.items():
        found = re.search(rf"(?s)<!-- {name} -->(.*?)<!-- /{name} -->", text)
        if not found:
            raise ValueError(f"the page has no markers for {name!r}")
        text = f"{text[: found.start(1)]}\n\n{table}\n\n{text[found.end(1) :]}"
    return text


def publish(folder: pathlib.Path, page: pathlib.Path, names: list[str]) -> list[str]:
    """Publishes the sections `names`, or else all that are saved. Returns the tables' names."""
    paths = {name: folder / f"{name}.json" for name in SECTIONS}
    names = names or [name for name, path in paths.items() if path.exists()]
    saved = {name: json.loads(paths[name].read_text()) for name in names}
    rendered = tables.render(saved)
    if all(dtype in saved for dtype in tables.DTYPES):
        by_dtype = {dtype: tables.results(saved[dtype]) for dtype in tables.DTYPES}
        formats.chart(by_dtype, page.with_name("speedup.png"))
    else:  # the summary, like the chart, covers both
        rendered.pop("summary", None)
    page.write_text(rewritten(page.read_text(), rendered))
    return list(rendered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="the default is all that are saved")
    parser.add_argument("--results", type=pathlib.Path, default="build/bench")
    options = parser.parse_args()
    for name in options.sections:
        if name not in SECTIONS or not (options.results / f"{name}.json").exists():
            parser.error(f"{options.results} has no results for a section {name!r}")
    print("rewrote:", ", ".join(publish(options.results, PAGE, options.sections)) or "nothing")


if __name__ == "__main__":
    main()
