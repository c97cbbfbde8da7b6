"""Remembers checked arguments, since checking them takes ten times as long as a small pooling."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Concatenate

import numpy as np

from jaxpool._api.arguments import Call
from jaxpool._api.window import Window
from jaxpool._core.dtypes import sum_dtype

_MOST_KEPT = 1024
_PLAIN_TYPES = frozenset({int, bool, float, str, type(None), Window, np.int32, np.int64})


class _NotPlainError(Exception):
    """An argument is an array, a symbolic size, or anything else that cannot serve as a key."""


def _key(values: Any) -> Hashable:
    """Equal values of different types get different keys: 2.0 is no stride, and True no axis."""
    types = (*map(type, values),)
    if _PLAIN_TYPES.issuperset(types):
        return (*values, types)
    if not _PLAIN_TYPES.issuperset({*types} - {tuple, list}):
        raise _NotPlainError
    return (*(_key(v) if type(v) in (tuple, list) else v for v in values), types)


def memoized[**P, R](
    check: Callable[Concatenate[Call, P], R],
) -> Callable[Concatenate[Call, P], R]:
    """Keeps what `check` returns. It may read only the shape and the sum dtype of its `Call`."""
    kept: dict[Hashable, R] = {}

    @functools.wraps(check)
    def remembering(call: Call, /, *args: P.args, **options: P.kwargs) -> R:
        try:
            values = _key((call.shape, *args, *options.values()))
        except _NotPlainError:
            return check(call, *args, **options)
        key = sum_dtype(call.dtype), (*options.keys(),), values
        if (found := kept.get(key)) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            found = kept[key] = check(call, *args, **options)
        return found

    return remembering
