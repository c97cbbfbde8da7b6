"""Which tables the sections' data make."""

from collections.abc import Mapping
from typing import Any

from benchmarks import report
from benchmarks.cliffs import Time
from benchmarks.rows import Result
from benchmarks.timing import Comparison
from benchmarks.workloads import Row

DTYPES = ("float32", "bfloat16")


def results(data: list[dict[str, Any]]) -> list[Result]:
    return [Result(Row.from_json(entry["row"]), entry["seconds"]) for entry in data]


def _summary(by_dtype: dict[str, list[Result]]) -> str:
    wide = [
        r
        for r in by_dtype.get("float32", [])
        if r.row.channels_last and r.row.channels >= 64 and len(r.row.size) == 2
    ]
    return report.summary(by_dtype | {"float32, 2-D, 64+ channels last": wide})


def _random(data: dict[str, Any]) -> dict[str, str]:
    by_seed = {seed: results(entries) for seed, entries in data.items()}
    together = [result for found in by_seed.values() for result in found]
    groups = by_seed | {"all seeds": together} if len(by_seed) > 1 else by_seed
    return {"random": report.summary(groups), "random-worst": report.worst_rows(together)}


def render(sections: Mapping[str, Any]) -> dict[str, str]:
    """The tables of the given sections, by the names of their markers in docs/benchmarks.md."""
    tables = {}
    for name, data in sections.items():
        if name in DTYPES:
            tables[name] = report.grid(results(data))
        elif name == "random":
            tables |= _random(data)
        elif name == "cliff-pairs":
            tables[name] = report.cliff_pairs([(Time(**a), Time(**b)) for a, b in data])
        elif name == "cliff-search":
            tables[name] = report.cliff_search([Time(**t) for t in data["times"]], data["seeds"])
        elif name == "networks":
            tables[name] = report.networks([Comparison(**entry) for entry in data])
        elif name in ("weights", "quantized"):
            tables[name] = report.against_fastest([Comparison(**entry) for entry in data])
        else:
            tables[name] = report.comparisons([Comparison(**entry) for entry in data])
    if by_dtype := {dtype: results(sections[dtype]) for dtype in DTYPES if dtype in sections}:
        tables["summary"] = _summary(by_dtype)
    return tables
