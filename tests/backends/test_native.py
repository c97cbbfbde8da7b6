"""The handlers under bad attributes, many threads and scarce memory, and the loading of them."""

import concurrent.futures
import ctypes
import importlib.util
import pathlib
import re
import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from geometries import adaptive, fixed, random_array, value_and_vjp

import jaxpool

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

VALID = {
    "axes": [1],
    "size": [8],
    "window": [2],
    "stride": [2],
    "dilation": [1],
    "pad_low": [0],
    "pad_high": [0],
    "mode": [0],
}


def raw_call(
    direction, cells=(2, 8, 3), windows=(2, 4, 3), dtypes=("float32", "float32"), divisor=0, **lists
):
    operand, result = (cells, windows) if direction == "forward" else (windows, cells)
    call = jax.ffi.ffi_call(
        f"jaxpool_avg_pool_{direction}_v3", jax.ShapeDtypeStruct(result, dtypes[1])
    )
    attributes = {name: np.int64(value) for name, value in (VALID | lists).items()}
    attributes["ties_away"] = False
    x = jnp.ones(operand, dtypes[0])
    return np.asarray(call(x, **attributes, count_include_pad=False, divisor=np.float64(divisor)))


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(
    "fault, message",
    [
        ({"windows": (2, 5, 3)}, "do not match the windows"),
        ({"windows": (2, 3, 3)}, "do not match the windows"),
        ({"windows": (2, 4, 4)}, "differ on an unpooled axis"),
        ({"windows": (2, 4)}, "differ in rank"),
        ({"dtypes": ("float32", "float16")}, "differ in dtype"),
        ({"dtypes": ("int32", "int32")}, "must be float32"),
        ({"axes": [3], "windows": (2, 8, 3)}, "within the rank"),
        ({"axes": [-2], "windows": (2, 8, 3)}, "within the rank"),
        ({"window": [2, 2]}, "differ in length"),
        ({"window": [-2]}, "below 1"),
        ({"window": [0]}, "an adaptive axis has a stride"),
        ({"stride": [0]}, "below 1"),
        ({"dilation": [2**63 - 1]}, "reaches 2"),
        ({"pad_low": [-(2**63)]}, "reaches 2"),
        ({"pad_low": [2], "windows": (2, 5, 3)}, "no cell to count"),
        ({"size": [16]}, "split between devices"),
        ({"size": [8, 8]}, "differ in length"),
        ({"divisor": np.inf}, "not finite"),
        ({"mode": [6]}, "mode is unknown"),
        ({"mode": [5]}, "does not suit"),
        ({"mode": [0, 0]}, "differ in length"),
        ({"mode": [2], "pad_low": [8], "windows": (2, 8, 3)}, "as long as its axis"),
        ({"dtypes": ("uint8", "uint8")}, "zero_point is missing"),
        ({"dtypes": ("uint8", "uint8"), "zero_point": -1}, "outside its 8-bit|no backward"),
        ({"dtypes": ("int8", "uint8"), "zero_point": 0}, "differ in dtype|no backward"),
        ({"dtypes": ("int8", "int8"), "zero_point": 0, "divisor": 2}, "no divisor|no backward"),
    ],
    ids=str,
)
def test_inconsistent_call_is_an_error(direction, fault, message):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=f"jaxpool: .*({message})"):
        raw_call(direction, **fault)
    assert (raw_call(direction) == (1 if direction == "forward" else 0.5)).all()


@linux
@pytest.mark.cpu
def test_failed_allocation_is_an_error(run_python):
    # The divisors of this many partial windows take more than the memory that is left.
    printed = run_python("""
        import resource, jax, jaxpool
        def pool(x):
            return jaxpool.avg_pool(x, 2**26, 1, 2**26 - 1, False, axes=0)
        x, g = jax.numpy.ones(16), jax.numpy.ones(2**26 + 15).block_until_ready()
        backward = jax.jit(lambda g: jax.vjp(pool, x)[1](g)[0]).lower(g).compile()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
        try:
            backward(g).block_until_ready()
        except Exception as error:
            print(error)
    """)
    assert "jaxpool: out of memory" in printed


THREADED = [
    fixed((4, 64, 64, 32), [1, 2], 3, 2, 1),
    fixed((1, 2, 500, 500), [2, 3], 41),
    adaptive((1, 1, 900, 900), [2, 3], 1, 1),
]


def both_directions(case):
    pool = case.function()
    return jax.jit(lambda x: value_and_vjp(pool, x, pool(x)))


def as_bytes(arrays):
    return b"".join(np.asarray(array).tobytes() for array in arrays)


@pytest.mark.parametrize("case", THREADED, ids=str)
def test_eight_python_threads(case):
    f, x = both_directions(case), jnp.asarray(random_array(case.shape))
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: as_bytes(f(x)), range(64))) == {as_bytes(f(x))}


def test_many_independent_pools_in_one_program():
    pool = THREADED[0].function()
    xs = [jnp.asarray(random_array(THREADED[0].shape, seed=seed)) for seed in range(32)]
    assert as_bytes(jax.jit(lambda xs: [pool(x) for x in xs])(xs)) == as_bytes(map(pool, xs))


@linux
@pytest.mark.cpu
def test_bits_do_not_depend_on_cores_or_devices(run_python):
    script = """
        import hashlib, os
        if {one_core}:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import jax, numpy as np
        jax.config.update("jax_num_cpu_devices", {devices})
        from test_native import THREADED, as_bytes, both_directions, random_array
        with jax.set_mesh(jax.make_mesh(({devices},), ("d",))):
            for case in THREADED:
                f = jax.shard_map(both_directions(case), in_specs=jax.P("d"), out_specs=jax.P("d"))
                x = np.concatenate([random_array(case.shape)] * {devices})
                x, f = jax.device_put(x, jax.P("d")), jax.jit(f)
                shards = [
                    as_bytes(y.addressable_data(i) for y in f(x)) for i in range({devices})
                ]
                print({{hashlib.sha256(shard).hexdigest() for shard in shards}})
    """
    settings = [(True, 1), (False, 1), (True, 8), (False, 16)]
    printed = {run_python(script.format(one_core=c, devices=d)) for c, d in settings}
    assert len(printed) == 1
    assert len(printed.pop().splitlines()) == len(THREADED)


@linux
@pytest.mark.cpu
def test_memory_is_flat(run_python):
    # Bytes in use, since resident memory wanders by megabytes as the threads' heaps fragment.
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs glibc 2.33")
    printed = run_python("""
        import ctypes, jax, jaxpool
        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]
        libc = ctypes.CDLL(None)
        libc.mallinfo2.restype = Heap
        pool = jax.jit(lambda x: jaxpool.avg_pool(x, (3, 3), (2, 2), "SAME", False))
        small, threaded = jax.numpy.ones((1, 28, 28, 3)), jax.numpy.ones((8, 32, 32, 16))
        for calls in 10_000, 100_000:
            for i in range(calls):
                pool(small if i % 4 else threaded).block_until_ready()
            counts = libc.mallinfo2().counts
            print(counts[4] + counts[7])  # hblkhd and uordblks: mapped blocks and all others
    """)
    before, after = map(int, printed.split())
    assert after - before < 2**19  # the smallest block, leaked by threaded calls alone, is 800 kB


@linux
@pytest.mark.cpu
def test_large_results_ask_for_huge_pages():
    if not pathlib.Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("the kernel has no transparent huge pages")
    y = jaxpool.adaptive_avg_pool(jnp.ones((64, 1, 1024)), (256,)).block_until_ready()
    middle = y.unsafe_buffer_pointer() + y.nbytes // 2
    regions = re.findall(
        r"(?ms)^(\w+)-(\w+) .*?VmFlags:(.*?)$", pathlib.Path("/proc/self/smaps").read_text()
    )
    (flags,) = (flags for low, high, flags in regions if int(low, 16) <= middle < int(high, 16))
    assert "hg" in flags.split()


def test_import_starts_no_back_end_and_no_other_library(run_python):
    printed = run_python("""
        import sys, jax, jaxpool.onnx, jaxpool.torch
        jaxpool.show_config()
        jax.config.update("jax_num_cpu_devices", 3)  # an error once a back end runs
        print(len(jax.devices("cpu")), "torch" in sys.modules, "onnx" in sys.modules)
    """)
    assert printed.endswith("3 False False\n")
    assert f"jax: {jax.__version__}" in printed
    assert ("GPUs use the XLA lowering" in printed) != bool(
        importlib.util.find_spec("jaxpool._cuda")
    )


def test_binary_newer_than_jaxlib_is_refused(run_python):
    # As text, 0.9.0 would sort after 0.12.2.
    printed = run_python("""
        import jax, jaxlib.version
        jaxlib.__version__, jaxlib.version.__version_info__ = "0.9.0", (0, 9, 0)
        jax.ffi.register_ffi_target = lambda *args, **kwargs: print("registered")
        try:
            import jaxpool
        except ImportError as error:
            print(error)
    """)
    assert re.fullmatch(
        r"jaxpool._cpu was built against jaxlib [\d.]+, but the older 0.9.0 is .*\n", printed
    )


def test_import_needs_no_headers(run_python):
    printed = run_python("""
        import sys, jax
        headers = jax.ffi.include_dir()
        sys.addaudithook(
            lambda event, args: event == "open" and headers in str(args[0]) and print(args[0])
        )
        import jaxpool
    """)
    assert printed == ""


def test_unbuilt_checkout_says_what_to_do(run_python, tmp_path):
    package = pathlib.Path(jaxpool.__file__).parent
    shutil.copytree(package, tmp_path / "jaxpool", ignore=shutil.ignore_patterns("*.so"))
    printed = run_python("""
        import sys
        # An editable install's finder would supply the compiled module.
        sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in f.__module__]
        try:
            import jaxpool
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith(f"{tmp_path / 'jaxpool'} has no compiled module")
    assert "pip install" in printed


def test_cuda_module_that_fails_to_load_is_an_error(run_python, tmp_path):
    (tmp_path / "broken.so").write_text("not a library")
    printed = run_python("""
        import importlib.util, sys
        class Finder:
            def find_spec(self, name, *_):
                if name == "jaxpool._cuda":
                    return importlib.util.spec_from_file_location(name, "./broken.so")
        sys.meta_path.insert(0, Finder())
        try:
            import jaxpool
        except ImportError as error:
            print(error)
    """)
    assert "broken.so" in printed


@pytest.mark.slow
@pytest.mark.parametrize("shape, axis", [((2**31 + 2**20,), 0), ((2**15 + 1, 2**10, 2**6), 1)])
def test_more_than_2_to_the_31_elements(shape, axis):
    def ends(array):
        flat = np.asarray(array).reshape(-1, *array.shape[axis + 1 :])
        return np.concatenate([flat[:4], flat[-4:]]).reshape(8, -1).astype(np.float32)

    def pool(x):
        return jaxpool.avg_pool(x, 2, 2, axes=axis)

    x = np.zeros(shape, np.float16)
    flat = x.reshape(-1, *shape[axis + 1 :])
    for i in range(8):
        flat[i], flat[i - 8] = i, 100 + i
    y = pool(x)
    assert (ends(y).T == [0.5, 2.5, 4.5, 6.5, 100.5, 102.5, 104.5, 106.5]).all()
    (dx,) = jax.linear_transpose(pool, x)(y)
    assert (ends(dx).T == [0.25, 0.25, 1.25, 1.25, 52.25, 52.25, 53.25, 53.25]).all()
