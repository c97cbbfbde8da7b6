"""The memory floor: the fastest way found to read a row's operand and fill its result."""

import functools
import math
import pathlib
from collections.abc import Callable

import jax

from benchmarks.harness import native, timing

_SOURCE = pathlib.Path(__file__).with_suffix(".cc")
STYLES = ["plain", "prefetch", "four streams", "streaming stores", "memset"]
_ONE_THREAD_BYTES = 4 << 20  # below this, waking a thread may cost more than it saves


@functools.cache
def _register() -> str:
    handler = native.load(_SOURCE, "-isystem", jax.ffi.include_dir()).MemoryFloor
    jax.ffi.register_ffi_target("memory_floor", jax.ffi.pycapsule(handler))
    return "memory_floor"


def _by_xla(x: jax.Array, size: int) -> jax.Array:
    """Repeats or adds up short rows, to give `size` elements."""
    width = math.gcd(x.size, size, 128)
    if size < x.size:
        return x.reshape(size // width, -1, width).sum(1)
    rows = 2 * x.reshape(-1, 1, width)
    return jax.numpy.broadcast_to(rows, (len(rows), size // x.size, width))


def variants(operand: jax.Array, size: int) -> dict[str, Callable[[jax.Array], jax.Array]]:
    """Functions that read `operand` and write `size` elements."""
    call = jax.ffi.ffi_call(_register(), jax.ShapeDtypeStruct((size,), operand.dtype))
    found: dict[str, Callable[[jax.Array], jax.Array]] = {
        name: functools.partial(call, style=i, threaded=True) for i, name in enumerate(STYLES)
    }
    if (operand.size + size) * operand.dtype.itemsize < _ONE_THREAD_BYTES:
        found["one thread"] = functools.partial(call, style=0, threaded=False)
    if max(operand.size, size) % min(operand.size, size) == 0:
        found["XLA"] = functools.partial(_by_xla, size=size)
    return found


def finalists(operand: jax.Array, result_shape: tuple[int, ...]) -> dict[str, timing.Contender]:
    """The two fastest variants of a short heat."""
    heat = {
        f"floor, {name}": timing.jax_contender(jax.jit(f), operand)
        for name, f in variants(operand, math.prod(result_shape)).items()
    }
    for contender in heat.values():
        jax.block_until_ready(contender.run())
    seconds = timing.race(heat, rounds=3)
    return {name: heat[name] for name in sorted(heat, key=seconds.__getitem__)[:2]}
