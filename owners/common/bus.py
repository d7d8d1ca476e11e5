"""News of all sessions, for those who watch the collection.

The bus is no task. Publishing appends to each subscriber's one bounded buffer and sets its one
wake, so a publisher never waits, and a reader that falls behind loses its subscription.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import orjson
import trio

from owners.common.shapes import Json
from store.tables.conversation import Session

BUFFERED_EVENTS_MAX = 256
BUFFERED_BYTES_MAX = 2**20 - 1024  # so that a full buffer is one frame
NAMED_SESSIONS_MAX = 100


class Subscription:
    def __init__(self, wants: Callable[[Session], bool]) -> None:
        self.wants = wants
        self.overflowed = False
        self.closed = False
        self._events: list[bytes] = []
        self._bytes = 0
        self._wake = trio.Event()

    def offer(self, event: bytes) -> None:
        if self.closed:
            return
        self._events.append(event)
        self._bytes += len(event)
        if len(self._events) > BUFFERED_EVENTS_MAX or self._bytes > BUFFERED_BYTES_MAX:
            self._events = []
            self.overflowed = self.closed = True
        self._wake.set()

    def close(self) -> None:
        self.closed = True
        self._wake.set()

    async def wait(self) -> None:
        await self._wake.wait()

    def take(self) -> list[bytes]:
        events, self._events, self._bytes = self._events, [], 0
        if not self.closed:
            self._wake = trio.Event()
        return events


class Listener(Protocol):
    session: Session

    def invalidate(self, kind: str, url: str | None) -> None: ...


class Bus:
    def __init__(self) -> None:
        self.subscriptions: set[Subscription] = set()
        self.sessions: set[Listener] = set()
        self.flushing = trio.Lock()
        """Sessions flush by turns, one in each pass of the scheduler. So on a busy processor it is
        their deltas that wait, and merge, and not each of the many steps of a request."""
        self._closed = False

    @contextmanager
    def subscribe(self, wants: Callable[[Session], bool]) -> Iterator[Subscription]:
        subscription = Subscription(wants)
        if self._closed:
            subscription.close()
        self.subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self.subscriptions.remove(subscription)

    def activity(self, session: Session, describe: Callable[[], Json]) -> None:
        """Tell those whose filter holds the session. With none, `describe` is never called."""
        if readers := [reader for reader in self.subscriptions if reader.wants(session)]:
            self._tell(readers, "activity", describe())

    def invalidate(self, *session_ids: str) -> None:
        """Tell everyone, since a row may have just entered or left anyone's filter."""
        named = session_ids[:NAMED_SESSIONS_MAX]
        data = {
            "urls": ["/sessions", *(f"/sessions/{session_id}" for session_id in named)],
            "session_ids": named,
            "scope_dirty": len(named) < len(session_ids),
        }
        self._tell(self.subscriptions, "invalidate", data)

    def tell_sessions(
        self, kind: str, url: str | None = None, concerns: Callable[[Session], bool] = bool
    ) -> None:
        """Have each live session that it concerns tell its own watchers that a read is stale."""
        for listener in self.sessions:
            if concerns(listener.session):
                listener.invalidate(kind, url)

    def mail(self, metadata: Json, *peers: Session) -> None:
        readers = [reader for reader in self.subscriptions if any(map(reader.wants, peers))]
        self._tell(readers, "mail", metadata)

    def _tell(self, readers: Iterable[Subscription], kind: str, data: Json) -> None:
        event = orjson.dumps({"type": kind, "data": data})
        for reader in readers:
            reader.offer(event)

    def close(self) -> None:
        self._closed = True
        for reader in self.subscriptions:
            reader.close()
