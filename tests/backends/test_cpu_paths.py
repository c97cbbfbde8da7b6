"""Each tuned CPU path is reached, and is right, on each instruction set."""

import dataclasses
import pathlib
import platform

import jax
import numpy as np
import pytest
from geometries import DTYPES, adaptive, area, check_case, fixed, random_case, tapered
from oracle import Oracle, assert_pooled

from jaxpool import Window, _cpu
from jaxpool._core.geometry import Rounding
from jaxpool._lowering import custom_call

pytestmark = pytest.mark.cpu

FIRST, LAST = [2, 3], [1, 2]

WIDEST = _cpu.INSTRUCTION_SET == "avx512"
FUSED, ROLLING = "fused gather", "rolling 3x3"
IS_FALLBACK = _cpu.INSTRUCTION_SET == "baseline" and platform.machine() == "x86_64"
SHORT = "tapered" if IS_FALLBACK else "short tapered"
STRETCHES = "gather" if IS_FALLBACK else "stretches"
SLIDE = "slide" if WIDEST else "cascade"

# A case, the most axes that one of its steps pools, and a kernel that it needs in each direction.
PATHS = [
    (fixed((2, 12, 12, 70), LAST, 2, 2), 2, FUSED, FUSED),
    (fixed((2, 12, 13, 100), LAST, 4, 4), 2, FUSED, FUSED),
    (fixed((1, 8, 8, 1100), LAST, 4, 4), 2, FUSED, FUSED),
    (fixed((2, 16, 15, 40), LAST, 5, 5), 2, FUSED, FUSED),
    (fixed((2, 6, 7, 9, 33), [1, 2, 3], 3, 3), 3, FUSED, FUSED),
    (fixed((2, 6, 6, 6, 32), [1, 2, 3], 2, 2), 3, FUSED, FUSED),
    (fixed((2, 400, 64), [1], 5), 1, STRETCHES, STRETCHES),
    (fixed((1, 3000, 16), [1], 5, 3), 1, "gather", "gather"),
    (fixed((2, 9, 9, 64), LAST, 3, 1, 1, count_include_pad=False), 2, ROLLING, ROLLING),
    (fixed((2, 5, 56, 56), FIRST, 2, 2), 2, "halve", "halve"),
    (fixed((2, 3, 8, 64, 64), [2, 3, 4], 4, 4), 3, "halve", "halve"),
    (fixed((2, 5, 30, 401), FIRST, 3, 2, 1), 1, "halve", "halve"),
    (fixed((2, 5, 35, 35), FIRST, 2, 2, ceil_mode=True), 2, "split rows", "split rows"),
    (fixed((2, 13, 700, 3), LAST, 2, 2), 2, "split rows", "split rows"),
    (fixed((2, 9, 37, 3), LAST, 2, 2, 1, count_include_pad=False), 2, "split rows", "split rows"),
    (fixed((3, 40, 41, 3), LAST, 3, 1, 1), 1, "permute", "permute"),
    (fixed((2, 1, 50_000), [2], 3, 3), 1, "permute", "permute"),
    (adaptive((1, 2, 70, 70), FIRST, 50, 50), 1, "permute", "permute"),
    (fixed((2, 1, 90, 199), FIRST, 31, 1, 15, count_include_pad=False), 1, SLIDE, SLIDE),
    (fixed((1, 1, 4000), [2], 1501, 1, 750), 1, "cascade", "cascade"),
    (fixed((2, 4000, 2), [1], 2001, 1, 900, count_include_pad=False), 1, "cascade", "cascade"),
    (fixed((1, 4000, 3), [1], 301, 1, dilation=5), 1, "cascade", "cascade"),
    (fixed((1, 50_000, 3), [1], 700, 7, dilation=2), 1, "cascade", "cascade"),
    (fixed((2, 300, 70), [1], 50), 1, "scan", "scan"),
    (fixed((2, 600, 70), [1], 100, 2, dilation=3), 1, "scan", "scan"),
    (area((2, 70_001, 3), [1], 20_000), 1, "overlap", "overlap"),
    (area((70_001, 20), [0], 3), 1, "overlap", "overlap"),
    (area((3, 1013), [0, 1], 2, 90_000), 1, "overlap", "overlap"),
    (adaptive((3, 7, 7, 300), LAST, 1, 1), 1, "scan", "gather"),
    (adaptive((3, 30, 7, 7), FIRST, 1, 1), 1, "horizontal sum", "permute"),
    (adaptive((3, 70, 70, 3), LAST, 1, 1), 1, "horizontal sum", "permute"),
]
TAPERED_PATHS = [
    (tapered((2, 30, 41, 3), LAST, Window.gaussian(1), 1, 4), 1, "tapered rows", "tapered rows"),
    (tapered((2, 3, 9, 290), FIRST, Window([1, 2, 1]), 2, 1), 1, "tapered rows", "tapered rows"),
    (tapered((1, 9, 330, 3), LAST, Window([1, 4, 2]), 1, 1), 1, "uncopied rows", "uncopied rows"),
    (tapered((2, 9, 14, 14), FIRST, Window([1, 2, 1]), 2, 1), 1, "listed taps", "listed taps"),
    (tapered((2, 30, 70), [1], Window([1, 0, 3, 2]), 1, 2), 1, SHORT, SHORT),
    (tapered((2, 30, 70), [1], Window.gaussian(2), 1, 8), 1, "tapered", "tapered"),
    (tapered((2, 300, 70), [1], Window.gaussian(20), 1, 80), 1, "long tapered", "long tapered"),
]


def plan(case, backward=False, dtype="float32", rounding=None):
    pooling = dataclasses.replace(case.pooling, rounding=rounding)
    shapes = case.shape, pooling.result_shape(case.shape, backward=False)
    attributes = custom_call.attributes(pooling)
    return _cpu.describe(dtype, backward, *(shapes[::-1] if backward else shapes), attributes)


@pytest.mark.parametrize("case, axes, forward, backward", PATHS + TAPERED_PATHS, ids=str)
def test_path(case, axes, forward, backward):
    for found, kernel in (plan(case), forward), (plan(case, backward=True), backward):
        assert kernel in found["kernels"]
        assert max(found["axes_by_step"]) == axes
    for dtype in DTYPES:
        check_case(case, dtype, "ffi", poison=True)


@pytest.mark.parametrize(
    "case",
    [
        fixed((1, 200, 200, 16), LAST, 2, 2),
        fixed((1, 1, 700, 700), FIRST, 3),
        fixed((1, 1_000_000, 1), [1], 4, 2),
        adaptive((1, 1, 1000, 1000), FIRST, 1, 1),
        adaptive((1, 600, 600, 3), LAST, 1, 1),
    ],
    ids=str,
)
def test_one_item_is_shared_among_threads(case):
    for backward in False, True:
        found = plan(case, backward)
        assert found["tiles"] >= 8
    check_case(case, poison=True)


@pytest.mark.parametrize(
    "case",
    [fixed((1, 4_000_000, 3), [1], 1_000_000, 1_000_000), adaptive((1, 20_000_000, 3), [1], 1)],
    ids=str,
)
def test_long_strides_are_not_summed_at_every_position(case):
    for backward in False, True:
        assert "cascade" not in plan(case, backward)["kernels"]


def test_short_rows_share_vectors_though_some_windows_are_never_read():
    case = fixed((40, 30, 3, 1), LAST, 2, 2, (3, 3))
    assert plan(case, backward=True)["kernels"] == {"permute"}
    for dtype in DTYPES:
        check_case(case, dtype, "ffi", poison=True)


@pytest.mark.parametrize("output_shape", [(12, 32, 1), (6, 16, 1), (3, 128, 1), (1, 128, 32)])
def test_axes_that_shrink_and_grow_by_whole_ratios(output_shape):
    check_case(adaptive((1, 3, 64, 16), [1, 2, 3], *output_shape), implementation="ffi")


@pytest.mark.parametrize("rank, window", [(1, 64), (2, 64), (3, 64), (3, 42), (4, 32)])
def test_rounding_errors_of_the_axes_stay_within_the_bound_together(rank, window):
    # Each small term is half a unit in the last place of the sum, and so is lost in a chain.
    x = np.zeros((window + 1,) * rank + (16,), np.float32)
    for axis in range(rank):
        np.moveaxis(x, axis, 0)[(slice(window), *[0] * (rank - 1))] = 2.0**-24
    x[(0,) * rank] = 1
    case = fixed(x.shape, list(range(rank)), window, window)
    assert_pooled(case.function("ffi")(x), case.oracle.forward, x)


@pytest.mark.parametrize(
    "case",
    [
        fixed((1, 8_000_000), [1], 3, 1, 2_000_000, 2_000_000, count_include_pad=False),
        adaptive((1, 4096, 4096, 3), LAST, 1, 1),
    ],
    ids=str,
)
def test_few_kinds_of_tile_are_planned(case):
    assert plan(case, backward=True)["kinds"] <= 10


@pytest.mark.parametrize("window, size", [(3, 18), (3, 32), (4, 19), (3, 400)])
def test_rows_of_a_gradient_are_stored_from_registers(window, size):
    case = fixed((7, size, size), [1, 2], window, window)
    assert "split rows" in plan(case, backward=True)["kernels"]
    for dtype in DTYPES:
        check_case(case, dtype, "ffi", poison=True)


def test_rows_of_zeros_do_not_take_a_call_each():
    assert "split rows" not in plan(fixed((3, 500, 17), [1, 2], 3, 8), backward=True)["kernels"]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("width, dtype", [(16, "uint8"), (1920, "uint8"), (1920, "int8")])
def test_bytes_are_halved_in_integers(width, dtype, channels):
    found = plan(fixed((1, 1080, width, channels), LAST, 2, 2), dtype=dtype)
    assert "halve bytes" in found["kernels"]
    assert found["axes_by_step"] == [2]


@pytest.mark.skipif(_cpu.INSTRUCTION_SET == "baseline", reason="its vectors are too narrow")
@pytest.mark.parametrize("window", [5, 6, 7, *(range(9, 17) if WIDEST else ())])
@pytest.mark.parametrize("rows, windows, rest", [(2, 3000, 0), (9, 40, 3), (70, 3, 4), (70, 1, 0)])
def test_windows_shorter_than_a_vector_are_packed(window, rows, windows, rest):
    # A horizontal sum of these has no room for vector loads at a tile's end, and turns scalar.
    case = fixed((rows, windows * window + rest), [1], window, window if windows > 1 else 1)
    kernels = plan(case)["kernels"]
    assert "horizontal sum" not in kernels
    assert "pack" in kernels
    for dtype in "float32", "bfloat16":
        check_case(case, dtype, "ffi", poison=True)


def test_the_call_that_the_design_page_walks_through():
    found = plan(fixed((8, 256, 256, 3), LAST, 5, 2, 2))
    assert (found["axes_by_step"], found["kernels"]) == ([1, 1], {"gather", STRETCHES, "permute"})
    assert (found["tile"], found["tiles"], found["kinds"]) == ([1, 8, 128, 3], 128, 3)


def test_a_large_result_is_not_summed_in_parts():
    assert not plan(adaptive((1, 2048, 100), LAST, 1, 4_000_000))["in_parts"]


def test_one_mean_is_summed_in_parts():
    assert plan(adaptive((1, 1, 1000, 1000), FIRST, 1, 1))["in_parts"]


def test_calls_that_differ_in_one_attribute_do_not_share_a_plan():
    shape, base = (2, 23, 5), {"window": 3, "stride": 4, "padding": (1, 1)}
    changes = [
        {},
        {"window": 4},
        {"padding": (2, 0)},
        {"padding": (1, 0)},
        {"padding": (1, -2), "ceil_mode": True},
        {"dilation": 2},
        {"count_include_pad": False},
        {"divisor_override": 1},
        {"divisor_override": 3},
    ]
    for change in changes * 2:
        options = base | change
        sizes = [options.pop(name) for name in ("window", "stride", "padding")]
        for dtype in DTYPES:
            check_case(fixed(shape, [1], *sizes, **options), dtype, "ffi")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(60))
def test_exact_sums_give_correctly_rounded_means(seed, dtype):
    boxes = [case for case, _, kernel, _ in PATHS if kernel != "overlap"]  # which weighs its cells
    case = boxes[seed] if seed < len(boxes) else random_case(seed, 50_000)
    x = np.random.default_rng(seed).integers(256, size=case.shape).astype(dtype)
    taps = {axis: matrix != 0 for axis, matrix in case.oracle.matrices.items()}
    sums = Oracle(taps).forward(x)
    with np.errstate(invalid="ignore"):
        divisors = case.arguments.get("divisor_override") or np.round(sums / case.oracle.forward(x))
    with jax.enable_x64(dtype == "float64"):
        y = np.asarray(case.function("ffi")(x))
    exact = (sums > 0) & (sums < 2**24)
    expected = sums.astype(dtype) / np.asarray(divisors, dtype)
    np.testing.assert_array_equal(y[exact], expected[exact])


@pytest.mark.parametrize("axes", [FIRST, LAST])
def test_sum_past_the_range_is_infinite_in_either_layout(axes):
    x = np.full((2, 64, 64, 64), 1e38, np.float32)
    assert np.isinf(fixed(x.shape, axes, 2, 2).function()(x)).all()


@pytest.mark.parametrize("name", ["baseline", "avx2"])
def test_other_instruction_set(run_python, monkeypatch, name):
    if name == "avx2" and not WIDEST:
        pytest.skip("AVX2 is this CPU's default, or it has none")
    monkeypatch.setenv("JAXPOOL_ISA", name)
    folder = pathlib.Path(__file__).parents[1] / "api"
    paths = ["test_path", "test_windows_shorter_than_a_vector_are_packed"]
    tests = [*(f"{__file__}::{test}" for test in paths), f"{folder}/test_values.py"]
    printed = run_python(f"""
        import jaxpool, pytest
        jaxpool.show_config()
        raise SystemExit(pytest.main([*{tests}, "-q", "-k", "not xla and not million"]))
    """)
    assert f"CPU instruction set: {name}" in printed


def test_unknown_instruction_set(run_python, monkeypatch):
    monkeypatch.setenv("JAXPOOL_ISA", "mmx")
    printed = run_python("""
        try:
            import jaxpool
        except ImportError as error:
            print(error)
    """)
    assert "JAXPOOL_ISA=mmx is not available" in printed


@pytest.mark.parametrize("rows, axes", [(2, 2), (3, 1), (4, 2), (5, 1)])
def test_rounded_rows_are_fused_only_if_a_shift_divides_them(rows, axes):
    # Otherwise the fused step would go one byte at a time.
    case = fixed((1, 60, 400, 3), LAST, 2, window_shape=[rows, 2], strides=[rows, 2])
    found = plan(case, dtype="uint8", rounding=Rounding(0, ties_away=False))
    assert max(found["axes_by_step"]) == axes
