"""Which tables the sections' data make."""

from collections.abc import Mapping
from typing import Any

from benchmarks.harness.timing import Comparison
from benchmarks.harness.workloads import Row
from benchmarks.report import formats
from benchmarks.suites.cliffs import Time
from benchmarks.suites.rows import Result

DTYPES = ("float32", "bfloat16")


def results(data: list[dict[str, Any]]) -> list[Result]:
    return [Result(Row.from_json(entry["row"]), entry["seconds"]) for entry in data]


def _summary(by_dtype: dict[str, list[Result]]) -> str:
    wide = [
        r
        for r in by_dtype.get("float32", [])
        if r.row.channels_last and r.row.channels >= 64 and len(r.row.size) == 2
    ]
    return formats.summary(by_dtype | {"float32, 2-D, 64+ channels last": wide})


def _random(data: dict[str, Any]) -> dict[str, str]:
    by_seed = {seed: results(entries) for seed, entries in data.items()}
    together = [result for found in by_seed.values() for result in found]
    groups = by_seed | {"all seeds": together} if len(by_seed) > 1 else by_seed
    return {"random": formats.summary(groups), "random-worst": formats.worst_rows(together)}


def render(sections: Mapping[str, Any]) -> dict[str, str]:
    """The tables of the given sections, by the names of their markers in docs/benchmarks.md."""
    tables = {}
    for name, data in sections.items():
        if name in DTYPES:
            tables[name] = formats.grid(results(data))
        elif name == "random":
            tables |= _random(data)
        elif name == "cliff-pairs":
            tables[name] = formats.cliff_pairs([(Time(**a), Time(**b)) for a, b in data])
        elif name == "cliff-search":
            tables[name] = formats.cliff_search([Time(**t) for t in data["times"]], data["seeds"])
        elif name == "programs":
            tables[name] = formats.programs(data)
        elif name == "networks":
            tables[name] = formats.networks([Comparison(**entry) for entry in data])
        elif name == "tapered":
            tables[name] = formats.against_fastest([Comparison(**entry) for entry in data], "box")
        elif name in ("weights", "quantized"):
            tables[name] = formats.against_fastest([Comparison(**entry) for entry in data])
        else:
            tables[name] = formats.comparisons([Comparison(**entry) for entry in data])
    if by_dtype := {dtype: results(sections[dtype]) for dtype in DTYPES if dtype in sections}:
        tables["summary"] = _summary(by_dtype)
    return tables
