"""The order in which local moments are listed. ffi/problem.h has its C++ counterpart.

A call has one or two inputs. Their moments are the mean of each, the variance of each, and for two
their covariance. The moments after the means are the spreads.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax

# For each number of inputs, the two inputs that each spread is taken between.
SPREADS = {1: [(0, 0)], 2: [(0, 0), (1, 1), (0, 1)]}
_COVARIANCE = 4  # its place among the moments of two inputs


def changed_by(inputs: int, varied: Sequence[int]) -> list[int]:
    """The moments that depend on the `varied` inputs, in the order that derivatives list them."""
    return [m for i in varied for m in (i, inputs + i)] + [_COVARIANCE] * (inputs == 2)


class Linearized(NamedTuple):
    """The operands of a derivative of the moments, which is linear in `changes`.

    Going forward, those are the tangents of the first inputs. Going backward, they are the
    cotangents of the moments that `changed_by` lists for those inputs.
    """

    inputs: Sequence[jax.Array]
    means: Sequence[jax.Array]
    changes: Sequence[jax.Array]

    @classmethod
    def of(cls, operands: Sequence[jax.Array], inputs: int) -> Self:
        return cls(operands[:inputs], operands[inputs : 2 * inputs], operands[2 * inputs :])
