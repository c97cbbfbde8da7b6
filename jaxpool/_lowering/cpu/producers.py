"""Reads what computes a pooling's operand, from the part of the program that is already lowered."""

import dataclasses
from typing import Any

from jax.extend.mlir import ir

_CONTRACTIONS = {"convolution", "dot_general"}
_CHEAP = {"abs", "add", "and", "clamp", "compare", "convert", "maximum", "minimum", "multiply"}
_CHEAP |= {"negate", "not", "or", "select", "square", "subtract"}
_COSTLY = {"cosine", "divide", "erf", "erfc", "exponential", "exponential_minus_one", "log"}
_COSTLY |= {"log_plus_one", "logistic", "power", "rsqrt", "sine", "sqrt", "tanh"}
_RELABELLINGS = {"reshape", "sharding_constraint"}
_MOST_VISITS = 200  # limits the search, and so the time that lowering takes


type Path = list[Any]  # the arrays from a contraction's result down to the operand


@dataclasses.dataclass
class Producers:
    """The operations that XLA could fuse into whatever reads an array."""

    has_elementwise: bool = False
    has_costly: bool = False  # an elementwise operation that is too slow to recompute
    has_contraction: bool = False  # a convolution or a matrix product
    has_private_contraction: bool = False  # a contraction with no other reader lowered so far


class _Search:
    """Goes from an array up through its elementwise producers, and into the functions they call."""

    def __init__(self, functions: Any) -> None:
        self.found = Producers()
        self.fusible: set[Any] = set()  # the operations that could fuse with the pooling
        self._functions, self._visits = functions, 0

    def paths_to(self, value: Any, calls: tuple[Any, ...] = ()) -> list[Path]:
        """The paths from contractions to `value`, through elementwise operations.

        `calls` is the stack of call operations that leads to the function containing `value`.
        """
        self._visits += 1
        if self._visits > _MOST_VISITS:
            return []
        if isinstance(value.owner, ir.Block):  # a function's argument
            position = ir.BlockArgument(value).arg_number
            paths = self.paths_to(calls[-1].operands[position], calls[:-1]) if calls else []
        else:
            paths = self._paths_through(value.owner.operation, value, calls)
        return [[*path, value] for path in paths]

    def _paths_through(self, operation: Any, value: Any, calls: tuple[Any, ...]) -> list[Path]:
        name = operation.name.partition(".")[2]
        if name == "call":
            function = self._functions[ir.FlatSymbolRefAttr(operation.attributes["callee"]).value]
            *_, end = function.regions[0].blocks[0].operations
            # Further results would be residuals, which need the producers' values too.
            if len(operation.results) == 1:
                self.fusible |= {operation, end.operation}
            result = end.operands[ir.OpResult(value).result_number]
            return self.paths_to(result, (*calls, operation))
        if name not in _CHEAP | _COSTLY | _RELABELLINGS:
            return [[]] if name in _CONTRACTIONS else []
        self.fusible.add(operation)
        self.found.has_elementwise |= name not in _RELABELLINGS
        self.found.has_costly |= name in _COSTLY
        return [path for operand in operation.operands for path in self.paths_to(operand, calls)]


def producers_of(ctx: Any, x: Any) -> Producers:
    search = _Search(ctx.module_context.symbol_table)
    paths = search.paths_to(x)
    search.found.has_contraction = bool(paths)
    search.found.has_private_contraction = any(
        all(use.owner.operation in search.fusible for value in path for use in value.uses)
        for path in paths
    )
    return search.found
