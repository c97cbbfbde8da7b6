"""Tables and charts of the results."""

import pathlib
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure

from benchmarks.harness.timing import Comparison
from benchmarks.suites.cliffs import Time
from benchmarks.suites.rows import Result, mean_speedup

_WORST = 5
_LIBRARIES = ("dm_pix", "scikit-image", "bottleneck")  # the programs' peers that are not plain JAX
_COLUMNS = [(True, False), (True, True), (False, False), (False, True)]
_HEADINGS = ["last, forward", "last, backward", "first, forward", "first, backward"]


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *lines]
    )


def _speedups(results: Iterable[Result], counts: Callable[[str], bool]) -> list[float]:
    """Against the fastest of the peers that `counts` accepts, where a row has any."""
    found = []
    for result in results:
        if peers := [result.seconds[name] for name in result.peers if counts(name)]:
            found.append(min(peers) / result.seconds["jaxpool"])
    return found


def _is_jax(peer: str) -> bool:
    return not peer.startswith(("torch", "onnxruntime", "oneDNN"))


def _summary_cells(results: Sequence[Result]) -> list[str]:
    mean = statistics.geometric_mean
    flax = _speedups(results, lambda peer: peer.startswith("flax"))
    return [
        f"{mean_speedup(results):.2f}x",
        f"{min(result.speedup for result in results):.2f}x",
        f"{min(_speedups(results, _is_jax)):.2f}x",
        f"{mean(flax):.2f}x ({len(flax)} rows)" if flax else "",
        f"{mean(r.over_floor for r in results):.2f}",
        f"{mean(r.over_floor * r.speedup for r in results):.2f}",
    ]


def summary(groups: dict[str, list[Result]]) -> str:
    headings = [
        "rows",
        "mean over the fastest peer",
        "worst row, any peer",
        "worst row, JAX peers",
        "mean over Flax",
        "jaxpool / floor",
        "fastest peer / floor",
    ]
    lines = [
        [f"{name} ({len(results)} rows)", *_summary_cells(results)]
        for name, results in groups.items()
        if results
    ]
    return table(headings, lines)


def _by_workload(results: Sequence[Result]) -> dict[str, list[Result | None]]:
    cells = {(r.row.name, r.row.channels_last, r.row.backward): r for r in results}
    return {name: [cells.get((name, *column)) for column in _COLUMNS] for name, *_ in cells}


def _ratio(speedup: float) -> str:
    return f"{speedup:.2f}x" if speedup >= 1 else f"**{speedup:.2f}x**"


def _cell(result: Result | None) -> str:
    if not result:
        return ""
    peer = result.fastest_peer.split(",")[0]
    return f"{_ratio(result.speedup)} {peer} ({result.over_floor:.1f})"


def grid(results: Sequence[Result]) -> str:
    lines = [[name, *map(_cell, cells)] for name, cells in _by_workload(results).items()]
    return table(["workload", *(f"channels {heading}" for heading in _HEADINGS)], lines)


def worst_rows(results: Sequence[Result]) -> str:
    worst = sorted(results, key=lambda r: r.speedup)[:_WORST]
    lines = [[r.row.label, f"{r.seconds['jaxpool'] * 1e6:.0f}", _cell(r)] for r in worst]
    return table(["shape", "microseconds", "speed-up, peer (time over floor)"], lines)


def span(values: Sequence[float], digits: int) -> str:
    ends = dict.fromkeys(
        f"{value:.{digits}f}" for value in sorted(values)[:1] + sorted(values)[-1:]
    )
    return " to ".join(ends)


def comparisons(found: Sequence[Comparison]) -> str:
    lines = []
    for comparison in found:
        (name, base), *others = comparison.seconds.items()
        ratios = "; ".join(f"{other} {seconds / base:.2f}x" for other, seconds in others)
        lines.append([comparison.title, f"{name} {base * 1e3:.3g} ms", ratios])
    return table(["case", "time", "time of the others, relative to that"], lines)


def programs(found: Sequence[dict[str, Any]]) -> str:
    """Each entry has a title, and each contender's seconds and bytes."""
    lines, speedups = [], []
    for entry in found:
        seconds, sizes = dict(entry["seconds"]), entry["bytes"]
        own = seconds.pop("jaxpool")
        others = [
            f"{seconds.pop(name) / own:.3g}x {name}" for name in _LIBRARIES if name in seconds
        ]
        best = min(seconds, key=seconds.__getitem__)
        speedups.append(seconds[best] / own)
        memory = f"{sizes['jaxpool'] / sizes[best]:.2f}"
        lines.append(
            [
                entry["title"],
                f"{own * 1e3:.3g} ms",
                f"{_ratio(speedups[-1])} {best}",
                memory,
                "; ".join(others),
            ]
        )
    lines.append(["**mean**", "", _ratio(statistics.geometric_mean(speedups)), "", ""])
    return table(
        [
            "program",
            "time",
            "speed-up over the best plain JAX",
            "peak memory over its",
            "over libraries",
        ],
        lines,
    )


def networks(found: Sequence[Comparison]) -> str:
    """A title's last part names its column."""
    cells: dict[str, dict[str, str]] = {}
    for comparison in found:
        network, _, column = comparison.title.rpartition("; ")
        speedup = comparison.seconds["flax"] / comparison.seconds["jaxpool"]
        cells.setdefault(network, {})[column] = _ratio(speedup)
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    lines = [[name, *(row.get(column, "") for column in columns)] for name, row in cells.items()]
    return table(["network; pool", *columns], lines)


def against_fastest(found: Sequence[Comparison], yardstick: str | None = None) -> str:
    """The contender `yardstick` is no peer. It gets a column of its own."""
    lines, speedups = [], []
    for comparison in found:
        (_, ours), *peers = comparison.seconds.items()
        peer, seconds = min((p for p in peers if p[0] != yardstick), key=lambda peer: peer[1])
        speedups.append(seconds / ours)
        lines.append([comparison.title, f"{ours * 1e3:.3g} ms", f"{_ratio(seconds / ours)} {peer}"])
        if yardstick:
            lines[-1].append(f"{ours / comparison.seconds[yardstick]:.2f}")
    extra = [f"time over the {yardstick}'s"] if yardstick else []
    if speedups:
        lines.append(
            ["**mean**", "", _ratio(statistics.geometric_mean(speedups)), *[""] * len(extra)]
        )
    return table(["case", "time", "speed-up over the fastest peer", *extra], lines)


def _milliseconds(time: Time) -> str:
    return f"{'over ' * time.stopped}{time.seconds * 1e3:,.1f} ms"


def cliff_pairs(pairs: Sequence[tuple[Time, Time]]) -> str:
    lines = [
        [
            slow.label,
            _milliseconds(slow),
            f"{cheap.windows}: {_milliseconds(cheap)}",
            "unknown"
            if cheap.stopped
            else f"{'over ' * slow.stopped}{slow.seconds / cheap.seconds:,.1f}x",
        ]
        for cheap, slow in pairs
    ]
    return table(["call", "time", "cheap neighbour", "ratio"], lines)


def cliff_search(times: Sequence[Time], seeds: Sequence[int]) -> str:
    if not times:
        return "No calls."

    def per_byte(time: Time) -> float:
        return time.seconds / time.bytes_moved

    median = statistics.median(map(per_byte, times))
    lines = [
        [t.label, _milliseconds(t), f"{'over ' * t.stopped}{per_byte(t) / median:,.1f}x"]
        for t in sorted(times, key=per_byte, reverse=True)[:_WORST]
    ]
    return (
        f"The median of {len(times)} calls (`--seed {' '.join(map(str, seeds))}`) takes "
        f"{median * 1e9:.3f} ns for each byte read or written.\n\n"
    ) + table(["the worst calls", "time", "time per byte, over the median"], lines)


def chart(by_dtype: dict[str, list[Result]], path: pathlib.Path) -> None:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    (panels,) = figure.subplots(1, len(by_dtype), sharex=True, sharey=True, squeeze=False)
    names = list(dict.fromkeys(r.row.name for results in by_dtype.values() for r in results))
    for panel, (dtype, results) in zip(panels, by_dtype.items(), strict=True):
        workloads = _by_workload(results)
        for i, (heading, marker) in enumerate(zip(_HEADINGS, "><><", strict=True)):
            points = [
                (r.speedup, names.index(name))
                for name, cells in workloads.items()
                if (r := cells[i])
            ]
            speedups, heights = [x for x, _ in points], [y for _, y in points]
            panel.scatter(speedups, heights, c=f"C{i // 2}", marker=marker, label=heading)
        panel.set_yticks(range(len(names)), names)
        panel.axvline(1, color="black", linewidth=1)
        panel.set_xscale("log")
        panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5x", "1x", "2x", "4x", "8x", "16x"])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.set_title(f"{dtype}: geometric mean {mean_speedup(results):.1f}x")
        panel.set_xlabel("speed-up over the row's fastest peer")
    panels[0].invert_yaxis()
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(
        handles, [f"channels {label}" for label in labels], loc="outside lower center", ncols=4
    )
    figure.savefig(path, dpi=90)
