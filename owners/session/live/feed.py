"""A session's recent events, numbered and encoded once for all its watchers.

A watcher holds nothing but its place. One that stalls costs no memory and delays nobody; if its
place has been evicted by the time it looks again, it starts over from a snapshot.
"""

import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import orjson
import trio

EVENTS_MAX = 256
BYTES_MAX = 4 * 2**20


class Feed:
    def __init__(self) -> None:
        self.generation = secrets.token_urlsafe(16)
        self.sequence = 0
        self.watchers = 0
        self.closed = False
        self._events: deque[bytes] = deque()
        self._bytes = 0
        self._news = trio.Event()

    def publish(self, kind: str, data: object) -> None:
        self.sequence += 1
        # orjson over-allocates, which adds up in a buffer that is kept; the copy is exact.
        encoded = orjson.dumps({"type": kind, "sequence": self.sequence, "data": data})
        self._events.append(bytes(memoryview(encoded)))
        self._bytes += len(encoded)
        while len(self._events) > EVENTS_MAX or self._bytes > BYTES_MAX:
            self._bytes -= len(self._events.popleft())
        self._news.set()

    def close(self) -> None:
        self.closed = True
        self._news.set()

    def after(self, sequence: int) -> list[bytes] | None:
        """Every event past `sequence`. None if that place is evicted, or lies in the future."""
        missed = self.sequence - sequence
        if not 0 <= missed <= len(self._events):
            return None
        return list(islice(self._events, len(self._events) - missed, None))

    async def wait_past(self, sequence: int) -> None:
        while self.sequence == sequence and not self.closed:
            if self._news.is_set():
                self._news = trio.Event()
            await self._news.wait()

    @contextmanager
    def watched(self) -> Iterator[None]:
        self.watchers += 1
        try:
            yield
        finally:
            self.watchers -= 1
