"""One pooling that is being lowered, as the rewrites see it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax

from jaxpool._core.geometry import Implementation, Pooling, Size

type ArrayFunction = Callable[[jax.Array], jax.Array]
type Pool = Callable[[jax.Array, Pooling], jax.Array]
type Bind = Callable[[jax.Array, Pooling, Implementation], jax.Array]  # the forward primitive


@dataclasses.dataclass(frozen=True)
class Platform:
    """What a platform's custom calls can do. The defaults describe one that has none."""

    name: str | None = None
    takes_borders: bool = False
    takes_bytes: bool = False
    takes_areas: bool = False
    takes_weights: bool = False
    has_exact_division: bool = False  # in XLA's own operations
    obstacle: Callable[[], str | None] = lambda: None  # why the kernels cannot run here
    beats_xla: Callable[["Request"], bool] = lambda _: True  # asked by the default


def transposed(f: ArrayFunction, shape: tuple[Size, ...], g: jax.Array) -> jax.Array:
    return jax.linear_transpose(f, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]


@dataclasses.dataclass(frozen=True)
class Request:
    ctx: Any  # JAX's context of the lowering rule
    pooling: Pooling
    backward: bool
    platform: Platform
    implementation: Implementation
    bind: Bind

    @property
    def operand(self) -> Any:
        return self.ctx.avals_in[0]

    @property
    def result(self) -> Any:
        return self.ctx.avals_out[0]

    @property
    def uses_kernels(self) -> bool:
        return self.implementation == "ffi"

    @property
    def divides(self) -> bool:
        """Whether means should be true quotients. Gradients and half precision may multiply."""
        return not self.backward and self.operand.dtype.itemsize != 2

    @property
    def xla_divides(self) -> bool:
        """The same, of a division that is left to XLA's operations."""
        return self.divides and self.platform.has_exact_division

    def using(self, implementation: Implementation) -> Self:
        return dataclasses.replace(self, implementation=implementation)

    def pool(self, x: jax.Array, simpler: Pooling) -> jax.Array:
        """A forward pooling with the same implementation, which is lowered in its turn."""
        return self.bind(x, simpler, self.implementation)

    def directed(self, forward: ArrayFunction) -> ArrayFunction:
        """`forward`, or its transpose if this is the backward primitive."""
        if not self.backward:
            return forward
        return functools.partial(transposed, forward, self.result.shape)
