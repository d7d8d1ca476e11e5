"""Slow work that an actor does in a child task: a turn, or a compaction by hand."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import trio

from owners.common.identity import new_id
from owners.common.mailbox import Mailbox, Message
from owners.runtime.handle import Runtime
from owners.session.live.state import Live
from store.database import Db, StorageError
from store.rows import Reason

T = TypeVar("T")

CLOCK_CHECK_SECONDS = 30.0  # Trio's own clock stands still while the machine sleeps
STORAGE_RETRY_SECONDS = 1.0
STORAGE_WAIT_SECONDS_MAX = 3600.0

CLOSED = Reason("session_closed", "The session's parent closed it.")


class Run:
    """The child's tie to its actor. What must be stored it reports, and waits to see on disk."""

    def __init__(self, actor: Mailbox, live: Live, runtime: Runtime, id: str | None = None) -> None:
        self.id = id or new_id()
        self.live, self.runtime = live, runtime
        self.stopping = trio.Event()
        self.why_stopping: Reason | None = None
        self.is_awaited = False
        """A caller waits for it, and would rather hear of a storage fault than sit it out."""
        self._actor = actor
        self._slow_work = trio.CancelScope()

    def interrupt(self, why: Reason | None = None) -> None:
        if not self.stopping.is_set():
            self.why_stopping = why
            self.stopping.set()
            self._slow_work.cancel()

    async def unless_interrupted(self, work: Callable[[], Awaitable[T]]) -> T | None:
        with trio.CancelScope() as self._slow_work:
            if not self.stopping.is_set():
                return await work()
        return None

    async def sleep(self, seconds: float) -> None:
        await self.unless_interrupted(partial(trio.sleep, seconds))

    async def ask(self, message: Message[T]) -> T:
        """For a commit whose failure the caller should hear of."""
        return await self._actor.report(message)

    async def report(self, message: Message[T]) -> T:
        return await self._patiently(lambda: self._actor.report(message))

    async def read(self, query: Callable[[Db], T]) -> T:
        return await self._patiently(lambda: self.runtime.ledger.read(query))

    async def _patiently(self, use_store: Callable[[], Awaitable[T]]) -> T:
        """A locked or full database must not cost an answer or a result that we already hold."""
        phase, deadline = self.live.status.phase, trio.current_time() + STORAGE_WAIT_SECONDS_MAX
        while True:
            try:
                return await use_store()
            except StorageError as error:
                if error.maybe_committed or self.is_awaited or trio.current_time() >= deadline:
                    raise
                self.live.enter(phase, Reason(error.code, str(error)))
                await trio.sleep(STORAGE_RETRY_SECONDS)
