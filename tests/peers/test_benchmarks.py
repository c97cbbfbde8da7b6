"""The benchmark's own rules. Nothing here depends on how long a pooling takes."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import json
import pathlib
import re
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gpu import measure
from benchmarks.harness import bounded, timing, workloads
from benchmarks.harness.workloads import Row
from benchmarks.peers import floor, onednn
from benchmarks.report import formats, publish
from benchmarks.suites import extremes, rows
from benchmarks.suites.extremes import Call

ROOT = pathlib.Path(__file__).parents[2]

pytestmark = pytest.mark.cpu


def test_only_hopeless_peers_miss_turns():
    seconds = {"jaxpool": 50, "best": 1, "close": 9, "hopeless": 11, "floor": 0.01}
    turns = collections.Counter()

    def turn(run):
        turns[run()] += 1
        return seconds[run()]

    contenders = {name: timing.Contender(lambda name=name: name) for name in seconds}
    assert timing.race(contenders, turn, peers=["best", "close", "hopeless"]) == seconds
    assert turns == dict.fromkeys(seconds, 7) | {"hopeless": 1}


def test_a_thread_that_still_runs_is_seen():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        busy = pool.submit(hashlib.pbkdf2_hmac, "sha256", b"", b"", 1_000_000)  # without the GIL
        counts = [timing.running_threads() for _ in iter(busy.done, True)]
    assert max(counts) >= 2


def test_no_workload_counts_twice():
    def memory(row):
        return row.name, tuple(n for n in row.shape if n > 1), row.backward

    listed = [memory(row) for row in workloads.listed_rows("float32")]
    assert len(set(listed)) == len(listed) == 60


def test_a_box_filter_has_correct_peers_in_both_layouts():
    row = Row("", 2, (40,), 1, (7,), (1,), (3,), count_include_pad=False)
    operand = jnp.asarray(np.random.default_rng(0).random(row.shape, np.float32))
    found = rows.contenders(row, operand, rows.lowering(row, operand))
    assert {"cumulative sums", "torch, other layout", "onnxruntime, other layout"} <= found.keys()


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
def test_onednn_is_right(channels_last, backward):
    if not onednn.library():  # which raises an error if DNNLROOT names a folder, as it does in CI
        pytest.skip("needs oneDNN")
    row = Row("", 2, (8, 11), 5, (3, 2), (2, 2), ceil_mode=True)
    row = dataclasses.replace(row, channels_last=channels_last, backward=backward)
    operand = jnp.asarray(np.random.default_rng(0).random(row.operand_shape, np.float32))
    peer, ours = onednn.contenders(row, operand)["oneDNN"], rows.ours(row, operand)
    np.testing.assert_allclose(peer.read(peer.run()), ours.run(), rtol=1e-5, strict=True)


@pytest.mark.parametrize(("reads", "writes"), [(300_007, 1_001), (1_001, 300_007)])
def test_the_floor_fills_its_whole_result(reads, writes):
    variants = floor.variants(jnp.zeros(reads), writes)
    assert len(variants) == len(floor.STYLES) + 1
    for byte, variant in enumerate(variants.values(), 1):
        result = jax.jit(variant)(np.full(4 * reads, byte, np.uint8).view(np.float32))
        np.testing.assert_array_equal(np.asarray(result).view(np.uint8), byte)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    "call",
    [Call((20, 23), 3, 4, 3, 2, channels_last=False), Call((17,), 2, adaptive=11)],
    ids=["fixed", "adaptive"],
)
def test_the_spot_check_tells_right_from_wrong(call, backward):
    call = dataclasses.replace(call, backward=backward)
    operand = np.random.default_rng(0).random(call.operand_shape, np.float32)
    result = np.asarray(jax.jit(call.in_direction())(operand))
    extremes.spot_check(call, operand, result)
    with pytest.raises(AssertionError, match="gives"):
        extremes.spot_check(call, operand, result * 1.02)


def test_a_worker_that_overruns_is_stopped_and_replaced():
    sleeps = functools.partial(map, time.sleep)
    with contextlib.closing(bounded.Worker(int)) as worker:
        assert len(worker.run(sleeps, [0, 600, 0], limit=0.1)) == 0
        assert len(worker.run(sleeps, [0, 0, 0], limit=60)) == 2


def test_a_failing_gpu_row_spares_the_others(monkeypatch, tmp_path):
    def made_up(row):
        if row.backward:
            raise AssertionError("jaxpool is off by 1")
        return rows.Result(row, {"jaxpool": 1.0, "torch": 2.0, "floor": 0.5}), 3.0

    monkeypatch.setattr(measure, "_measure", made_up)
    monkeypatch.setattr("sys.argv", ["gpu", "--filter", "densenet", "--output", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"4 rows failed.*off by 1"):
        measure.main()
    assert len(json.loads((tmp_path / "results.json").read_text())) == 4


def test_summary():
    row = Row("", 1, (4,), 1)
    times = [
        {"jaxpool": 2, "oneDNN": 1, "matmul": 6, "flax": 80, "flax, in float32": 8, "floor": 1},
        {"jaxpool": 1, "torch": 9, "shifted slices": 8, "floor": 0.5},
    ]
    table = formats.summary({"some": [rows.Result(row, seconds) for seconds in times]})
    expected = "| some (2 rows) | 2.00x | 0.50x | 3.00x | 4.00x (1 rows) | 2.00 | 4.00 |"
    assert table.splitlines()[-1] == expected


@pytest.fixture
def page(tmp_path):
    copy = tmp_path / "benchmarks.md"
    copy.write_text((ROOT / "docs/benchmarks.md").read_text())
    return copy


def save_every_section(folder):
    row = dataclasses.asdict(Row("made-up", 1, (4,), 1))
    results = [{"row": row, "seconds": {"jaxpool": 1, "matmul": 2, "floor": 1}}]
    cliff = {"label": "made-up", "windows": "", "bytes_moved": 1, "seconds": 1, "stopped": False}
    special = {
        "float32": results,
        "bfloat16": results,
        "random": {"made-up": results},
        "networks": [{"title": "made-up; column", "seconds": {"jaxpool": 1, "flax": 2}}],
        "tapered": [{"title": "made-up", "seconds": {"jaxpool": 1, "slices": 2, "box": 1}}],
        "programs": [
            {
                "title": "made-up",
                "seconds": {"jaxpool": 1, "slices": 2, "dm_pix": 9},
                "bytes": {"jaxpool": 1, "slices": 2},
            }
        ],
        "cliff-pairs": [[cliff, cliff | {"seconds": 5, "stopped": True}]],
        "cliff-search": {"seeds": [0], "times": [cliff]},
    }
    for name in publish.SECTIONS:
        data = special.get(name, [{"title": "made-up", "seconds": {"jaxpool": 1, "XLA": 2}}])
        (folder / f"{name}.json").write_text(json.dumps(data))


def test_publishing_rewrites_every_table_and_nothing_else(page):
    marked = r"(?s)<!-- ([\w-]+) -->(.*?)<!-- /\1 -->"
    before = page.read_text()
    save_every_section(page.parent)
    publish.publish(page.parent, page, [])
    after = page.read_text()
    assert re.sub(marked, "", after) == re.sub(marked, "", before)
    assert [name for name, table in re.findall(marked, after) if "made-up" not in table] == [
        "summary",
        "traffic",
    ]
    assert "| float32 (1 rows) | 2.00x |" in after and "| over 5.0x |" in after
    assert page.with_name("speedup.png").exists()


def test_one_dtype_does_not_replace_the_summary_of_both(page):
    save_every_section(page.parent)
    assert publish.publish(page.parent, page, ["float32"]) == ["float32"]
    assert not page.with_name("speedup.png").exists()


@pytest.mark.parametrize("window, stride, pad, cells", [(8, 8, 0, 8), (2, 4, 1, 5), (3, 2, 1, 10)])
def test_the_floor_reads_only_cells_that_lie_in_windows(window, stride, pad, cells):
    row = workloads.Row("", 2, (10,), 3, (window,), (stride,), (pad,))
    assert rows._elements_read(row) == 2 * cells * 3
