"""The event loop on which cells await.

asyncio is a third of an interpreter's memory and start, and most cells never need it. So each
method imports it, and the interpreter makes its loop only when a cell might use one.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class EventLoop:
    def __init__(self, first_path: list[str]) -> None:
        # What a cell has put at the front of the path must not shadow asyncio's own imports.
        cells_path, sys.path = sys.path, [*first_path, *sys.path]
        try:
            import asyncio
            from concurrent.futures import ThreadPoolExecutor
        finally:
            sys.path = cells_path
        self._waiter = ThreadPoolExecutor(1)
        self._cell: asyncio.Task[Any] | None = None
        try:  # A library that a cell used may have made one, and be bound to it.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._loop = asyncio.get_event_loop()
        except RuntimeError:
            self._loop = asyncio.new_event_loop()
        self.restore()

    def restore(self) -> None:
        """A cell may have closed the loop, or set another."""
        import asyncio

        if self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def is_in_a_task(self) -> bool:
        import asyncio

        return asyncio.current_task(self._loop) is not None

    def run_cell(self, cell: Coroutine[Any, Any, T]) -> T:
        task: asyncio.Task[T] = self._loop.create_task(cell)
        self._cell = task
        try:
            return self._run_until(task)
        finally:
            self._cell = None

    def cancel_cell(self) -> None:
        if self._cell:
            self._loop.call_soon_threadsafe(self._cell.cancel)

    def run_during(self, wait: Callable[[], T]) -> T:
        """Let the tasks that cells have started go on while `wait` blocks."""
        return self._run_until(self._loop.run_in_executor(self._waiter, wait))

    def _run_until(self, future: asyncio.Future[T]) -> T:
        future.add_done_callback(lambda _: future.get_loop().stop())
        while not future.done():
            with suppress(KeyboardInterrupt, SystemExit):  # They end one task, not the loop.
                self._loop.run_forever()
        return future.result()
