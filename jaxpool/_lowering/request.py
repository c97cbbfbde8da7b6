"""What the lowering passes around: a `Request` to lower one pooling, and its `Platform`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax

from jaxpool._core.geometry import Implementation, Pooling, Size

type ArrayFunction = Callable[[jax.Array], jax.Array]
type Pool = Callable[[jax.Array, Pooling], jax.Array]
type Bind = Callable[[jax.Array, Pooling, Implementation], jax.Array]  # binds plain.forward_p


@dataclasses.dataclass(frozen=True)
class Platform:
    """What a platform's custom calls can do. The defaults describe a platform without any."""

    name: str | None = None
    takes_borders: bool = False
    takes_bytes: bool = False
    takes_areas: bool = False
    takes_taps: bool = False
    takes_weights: bool = False
    takes_moments: bool = False
    has_exact_division: bool = False  # whether XLA's own division is correctly rounded
    obstacle: Callable[[], str | None] = lambda: None  # why the kernels cannot run here
    beats_xla: Callable[["Request"], bool] = lambda _: True  # consulted if implementation=None


def transposed(f: ArrayFunction, shape: tuple[Size, ...], g: jax.Array) -> jax.Array:
    return jax.linear_transpose(f, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]


@dataclasses.dataclass(frozen=True)
class Request:
    """One use of a pooling primitive that is being lowered for one platform."""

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
        """Whether means should come from a true division.

        Gradients and half precision may multiply by the reciprocal instead.
        """
        return not self.backward and self.operand.dtype.itemsize != 2

    @property
    def xla_divides(self) -> bool:
        """Whether XLA operations should divide: `divides`, where their division is exact."""
        return self.divides and self.platform.has_exact_division

    def using(self, implementation: Implementation) -> Self:
        return dataclasses.replace(self, implementation=implementation)

    def pool(self, x: jax.Array, simpler: Pooling) -> jax.Array:
        """Binds the forward primitive for `simpler`, with this request's implementation.

        The new primitive goes through the lowering rule in its turn.
        """
        return self.bind(x, simpler, self.implementation)

    def directed(self, forward: ArrayFunction) -> ArrayFunction:
        """`forward`, or its transpose if this is the backward primitive."""
        if not self.backward:
            return forward
        return functools.partial(transposed, forward, self.result.shape)
