"""The parts of the benchmark. Each runs alone, and gives plain data that JSON can hold."""

import concurrent.futures
import dataclasses
import functools
import multiprocessing
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchmarks.harness import timing, workloads
from benchmarks.suites import (
    area,
    blocks,
    borders,
    cliffs,
    context,
    eager,
    networks,
    programs,
    quantized,
    rows,
    scaling,
    tapered,
    weights,
)


@dataclasses.dataclass(frozen=True)
class Options:
    filters: Sequence[str]
    seeds: Sequence[int]
    count: int

    def wants(self, label: str) -> bool:
        return all(text in label for text in self.filters)


def _rows(found: Iterable[workloads.Row], options: Options) -> list[dict[str, Any]]:
    results = rows.measure_all([row for row in found if options.wants(row.label)])
    return [dataclasses.asdict(result) for result in results]


def _listed(dtype: str, options: Options) -> Any:
    return _rows(workloads.listed_rows(dtype), options)


def _random(options: Options) -> Any:
    return {
        f"seed {seed}": _rows(workloads.random_rows(seed, options.count, "float32"), options)
        for seed in options.seeds
    }


def _compare(cases: Callable[[], timing.Cases], options: Options) -> Any:
    found = []
    for title, run in cases().items():
        if options.wants(title):
            print(title, file=sys.stderr, flush=True)
            found.append({"title": title, "seconds": run()})
    return found


def _programs(options: Options) -> Any:
    return [
        {"title": entry["title"], **entry["seconds"]} for entry in _compare(programs.cases, options)
    ]


def _large_results(options: Options) -> Any:
    # A new process has the allocator's default settings.
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_compare, scaling.large_result_cases, options).result()


def _cliff_pairs(options: Options) -> Any:
    pairs = [(cheap, slow) for cheap, slow in cliffs.pairs() if options.wants(slow.label)]
    times = cliffs.measure(call for pair in pairs for call in pair)
    return [[dataclasses.asdict(times[call]) for call in pair] for pair in pairs]


def _cliff_search(options: Options) -> Any:
    calls = [call for seed in options.seeds for call in cliffs.random_calls(seed, options.count)]
    times = cliffs.measure(call for call in calls if options.wants(call.label))
    return {"seeds": options.seeds, "times": [dataclasses.asdict(t) for t in times.values()]}


SECTIONS: dict[str, Callable[[Options], Any]] = {
    "float32": functools.partial(_listed, "float32"),
    "bfloat16": functools.partial(_listed, "bfloat16"),
    "programs": _programs,
    "context": functools.partial(_compare, context.cases),
    "networks": functools.partial(_compare, networks.cases),
    "blocks": functools.partial(_compare, blocks.cases),
    "eager": functools.partial(_compare, eager.cases),
    "scaling": functools.partial(_compare, scaling.cases),
    "large-results": _large_results,
    "borders": functools.partial(_compare, borders.cases),
    "border-cost": functools.partial(_compare, borders.cost_cases),
    "tapered": functools.partial(_compare, tapered.cases),
    "tapered-eager": functools.partial(_compare, tapered.eager_cases),
    "weights": functools.partial(_compare, weights.cases),
    "area": functools.partial(_compare, area.cases),
    "quantized": functools.partial(_compare, quantized.cases),
    "random": _random,
    "cliff-pairs": _cliff_pairs,
    "cliff-search": _cliff_search,
}
GROUPS = {
    "listed": [name for name in SECTIONS if not name.startswith(("random", "cliff"))],
    "cliffs": ["cliff-pairs", "cliff-search"],
    "all": list(SECTIONS),
}
