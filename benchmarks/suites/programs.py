"""Whole programs that take local moments, against the best plain JAX and against libraries.

Plain JAX uses the usual formula, E[x x] - E[x]^2, with each of its ways to pool.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import bottleneck
import dm_pix
import jax
import jax.numpy as jnp
import numpy as np
from skimage.metrics import structural_similarity

import jaxpool
from benchmarks.harness import timing
from benchmarks.harness.workloads import Row, centred, dimensions
from benchmarks.peers import filters, jax_peers
from benchmarks.peers.jax_peers import Pool

_SSIM_SIGMA = 1.5
_FRAME = (1080, 1920)


@dataclasses.dataclass(frozen=True)
class Tools:
    """What a program needs of a pooling library."""

    pool: Pool
    moments: Callable[..., Sequence[jax.Array]]


def ssim(tools: Tools, x: jax.Array, y: jax.Array) -> jax.Array:
    mean_x, mean_y, variance_x, variance_y, covariance = tools.moments(x, y)
    level, spread = mean_x**2 + mean_y**2 + 0.01**2, variance_x + variance_y + 0.03**2
    alike = (2 * mean_x * mean_y + 0.01**2) * (2 * covariance + 0.03**2)
    return jnp.minimum(alike / (level * spread), 1).mean()


def correlation(tools: Tools, x: jax.Array, y: jax.Array) -> jax.Array:
    *_, variance_x, variance_y, covariance = tools.moments(x, y)
    return (covariance**2 / (variance_x * variance_y + 1e-5)).mean()


def guided_filter(tools: Tools, x: jax.Array, guide: jax.Array) -> jax.Array:
    mean_x, mean_guide, _, variance, covariance = tools.moments(x, guide)
    slope = covariance / (variance + 0.01)
    return tools.pool(slope) * guide + tools.pool(mean_x - slope * mean_guide)


def standardised(tools: Tools, x: jax.Array) -> jax.Array:
    """Local contrast normalisation, or a rolling z-score of the last cell of each window."""
    mean, variance = tools.moments(x)
    last = x[tuple(slice(-size, None) for size in mean.shape)]
    return (last - mean) * jax.lax.rsqrt(variance + 1e-3)


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    f: Callable[..., jax.Array]
    row: Row
    sigma: float | None = None  # of a Gaussian window

    @property
    def title(self) -> str:
        kind = "Gaussian" if self.sigma else "box"
        return f"{self.name}, {dimensions(self.row.shape)}, {kind} of {self.row.window[0]}"

    @property
    def window(self) -> Any:
        size = self.row.window[0]
        return jaxpool.Window.gaussian(self.sigma, size) if self.sigma else size

    def ours(self) -> Tools:
        options = {"window_shape": self.window, "padding": self.row.pads, "axes": self.row.axes}

        def moments(*inputs: jax.Array) -> Sequence[jax.Array]:
            pool: Any = jaxpool.var_pool if len(inputs) == 1 else jaxpool.cov_pool
            return pool(*inputs, **options)

        return Tools(functools.partial(jaxpool.avg_pool, **options), moments)

    def plain(self) -> dict[str, Tools]:
        forms = jax_peers.forms(self.row)
        if self.sigma:
            forms = filters.jax_forms(self.row, np.array(self.window) / sum(self.window))
        # These do each tap of every axis at once, and are many times as slow as the others.
        hopeless = (
            {"flax", "slices", "shifted slices", "reduce_window"}
            if len(self.row.size) > 1
            else {"flax"}
        )
        found = {}
        for name in forms.keys() - hopeless - {"depthwise convolution"}:
            found[name] = Tools(forms[name], functools.partial(_usual, forms[name], lambda a: a))
            stored = functools.partial(_usual, forms[name], jax.lax.optimization_barrier)
            found[f"{name}, stored"] = Tools(forms[name], stored)
        return dict(sorted(found.items()))

    def libraries(self, inputs: Sequence[np.ndarray]) -> dict[str, Callable[[], Any]]:
        """Those that compute the value from NumPy arrays."""
        size, last = self.row.window[0], self.row.channels_last
        if self.f is standardised and len(self.row.size) == 1:
            x, skipped = inputs[0], size - 1
            return {
                "bottleneck": lambda: (
                    (x - bottleneck.move_mean(x, size, axis=1))
                    / np.sqrt(bottleneck.move_var(x, size, axis=1) + 1e-3)
                )[:, skipped:]
            }
        options = {"gaussian_weights": True} if self.sigma else {"win_size": size}
        each = functools.partial(
            structural_similarity,
            data_range=1,
            channel_axis=-1 if last else 0,
            use_sample_covariance=False,
            **options,
        )
        return {"scikit-image": lambda: np.mean([*map(each, *inputs)])} if self.f is ssim else {}


def _usual(pool: Pool, store: Callable[[Any], Any], *inputs: jax.Array) -> Sequence[jax.Array]:
    """`store` may be a barrier, which keeps XLA from working an array out again for each reader."""
    pairs = [(0, 0), (1, 1), (0, 1)][: 2 * len(inputs) - 1]
    products = store([inputs[a] * inputs[b] for a, b in pairs])
    means, squares = store([[*map(pool, arrays)] for arrays in (inputs, products)])
    return [
        *means,
        *(square - means[a] * means[b] for square, (a, b) in zip(squares, pairs, strict=True)),
    ]


def _unpadded(row: Row) -> Row:
    return dataclasses.replace(row, padding=())


PROGRAMS = [
    Program("SSIM", ssim, _unpadded(centred(8, (256, 256), 3, 11)), _SSIM_SIGMA),
    Program("SSIM", ssim, _unpadded(centred(8, (256, 256), 3, 7, channels_last=False))),
    Program("SSIM", ssim, _unpadded(centred(1, _FRAME, 1, 11)), _SSIM_SIGMA),
    Program("SSIM", ssim, _unpadded(centred(1, _FRAME, 3, 7))),
    Program("local correlation", correlation, centred(1, (96, 112, 96), 1, 9)),
    Program("guided filter", guided_filter, centred(1, _FRAME, 1, 17)),
    Program("local contrast", standardised, centred(8, (256, 256), 3, 9), 2),
    Program("rolling z-score", standardised, _unpadded(centred(16, (100_000,), 1, 20))),
    Program("rolling z-score", standardised, _unpadded(centred(16, (100_000,), 1, 250))),
    Program("rolling z-score", standardised, _unpadded(centred(1, (20_000,), 64, 60))),
]


def _compiled(f: Callable[..., jax.Array], inputs: Sequence[jax.Array], is_step: bool) -> Any:
    step = jax.value_and_grad(lambda *arrays: jnp.square(f(*arrays)).sum())
    return jax.jit((lambda *arrays: step(*arrays)[::-1]) if is_step else f).lower(*inputs).compile()


def _bytes_of(compiled: Any) -> int:
    memory = compiled.memory_analysis()
    return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes


def compare(program: Program, is_step: bool) -> dict[str, Any]:
    """Each contender's seconds, and the peak bytes of those that JAX compiles."""
    x, noise = np.random.default_rng(0).random((2, *program.row.shape), np.float32)
    arrays = [x] if program.f is standardised else [x, 0.7 * x + 0.3 * noise]
    inputs = [*map(jnp.asarray, arrays)]
    tools = {"jaxpool": program.ours()} | program.plain()
    functions: dict[str, Callable[..., Any]] = {
        name: functools.partial(program.f, own) for name, own in tools.items()
    }
    if program.f is ssim and program.sigma:
        functions["dm_pix"] = lambda x, y: dm_pix.ssim(x, y).mean()
    compiled = {name: _compiled(f, inputs, is_step) for name, f in functions.items()}
    found = {
        name: timing.Contender(functools.partial(f, *inputs), lambda y: jax.tree.leaves(y)[0])
        for name, f in compiled.items()
    }
    if not is_step:
        found |= {name: timing.Contender(f) for name, f in program.libraries(arrays).items()}
    found["jaxpool"] = found.pop("jaxpool")  # the last one's answer is the reference
    seconds = timing.compare(found, peers=found.keys() - {"jaxpool"})
    return {"seconds": seconds, "bytes": {name: _bytes_of(f) for name, f in compiled.items()}}


def cases() -> dict[str, Callable[[], dict[str, Any]]]:
    return {
        f"{program.title}; {'gradient step' if is_step else 'value'}": functools.partial(
            compare, program, is_step
        )
        for program in PROGRAMS
        for is_step in (False, True)
    }
