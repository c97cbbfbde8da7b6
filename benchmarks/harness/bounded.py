"""Runs work in another process, since a running custom call cannot be interrupted."""

import multiprocessing
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

_SETUP_SECONDS = 120


def _serve(connection: Connection, initializer: Callable[[], Any]) -> None:
    initializer()
    while True:
        steps, argument = connection.recv()
        for step in steps(argument):
            connection.send((False, step))
        connection.send((True, None))


class Worker:
    """A process that is replaced whenever it overruns."""

    def __init__(self, initializer: Callable[[], Any]) -> None:
        self._initializer = initializer
        self._process: Any = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, self._initializer), daemon=True
        )
        self._process.start()
        theirs.close()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None

    def run(self, steps: Callable[[Any], Iterator[Any]], argument: Any, limit: float) -> list[Any]:
        """What `steps(argument)` yields, until a step takes over `limit` seconds.

        The first step sets up: it has no such limit, and its value is dropped.
        """
        if not self._process:
            self._start()
        self._connection.send((steps, argument))
        found: list[Any] = []
        while self._connection.poll(limit if found else _SETUP_SECONDS):
            try:
                done, value = self._connection.recv()
            except EOFError:
                self.close()
                raise RuntimeError(f"the worker failed on {argument}") from None
            if done:
                return found[1:]
            found.append(value)
        self.close()
        if not found:
            raise TimeoutError(f"setting up {argument} took over {_SETUP_SECONDS} s")
        return found[1:]
