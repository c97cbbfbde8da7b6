"""Runs sections of the benchmark, prints their tables and saves each one's results as JSON."""

import argparse
import json
import pathlib
import sys
import time

from benchmarks.harness import timing


def main() -> None:
    timing.keep_freed_memory()  # before the peers' imports start any thread
    from benchmarks.report import tables
    from benchmarks.suites.sections import GROUPS, SECTIONS, Options

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=[*SECTIONS, *GROUPS])
    parser.add_argument(
        "--filter",
        action="append",
        default=[],
        help="runs only the rows whose label holds this text; repeat it to narrow them further",
    )
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2], help="of random shapes")
    parser.add_argument("--count", type=int, default=100, help="of random shapes for each seed")
    parser.add_argument("--output", type=pathlib.Path, default="build/bench")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    options = Options(arguments.filter, arguments.seed, arguments.count)
    names = [name for asked in arguments.sections for name in GROUPS.get(asked, [asked])]
    suffix = ".filtered.json" if options.filters else ".json"  # keeps the last full run
    found = {}
    for name in dict.fromkeys(names):
        start = time.monotonic()
        found[name] = SECTIONS[name](options)
        (arguments.output / f"{name}{suffix}").write_text(json.dumps(found[name]))
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    for name, table in tables.render(found).items():
        print(f"## {name}\n\n{table}\n")


if __name__ == "__main__":
    main()
