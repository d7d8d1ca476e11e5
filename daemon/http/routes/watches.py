"""The two event streams, as sources of encoded batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import orjson
import trio

from daemon.http.call import Daemon
from daemon.http.responses import as_refusal
from daemon.http.routes import session_views
from owners.common.bus import Subscription
from owners.common.pages import REPLY_BYTES_MAX
from owners.common.refusal import Refusal
from owners.session.actor.messages import Capture, Snapshot
from store.tables.listing import SessionFilter

KEEPALIVE_SECONDS = 4.0
BATCH_EVENT_BYTES_MAX = REPLY_BYTES_MAX - 1024


class SessionWatch:
    """Replay from the client's cursor where that is exact, and reset wherever it is not."""

    def __init__(
        self, daemon: Daemon, snapshot: Snapshot, tail: int, cursor: tuple[str, int] | None
    ) -> None:
        self._daemon, self._tail = daemon, tail
        self._session_id, self._feed = snapshot.session.id, snapshot.feed
        self._reset_reason: str | None = None
        self._sequence = snapshot.sequence
        if cursor is None:
            self._reset_reason = "initial"
        elif cursor[0] != self._feed.generation:
            self._reset_reason = "generation_changed"
        elif self._feed.after(cursor[1]) is None:
            self._reset_reason = "replay_unavailable"
        else:
            self._sequence = cursor[1]
        self._snapshot = snapshot if self._reset_reason else None
        self._is_first, self._failed = True, False

    @contextmanager
    def subscribe(self) -> Iterator["SessionWatch"]:
        with self._feed.watched():
            yield self

    async def __anext__(self) -> bytes:
        if not (self._is_first or self._failed):
            with trio.move_on_after(KEEPALIVE_SECONDS):
                await self._feed.wait_past(self._sequence)
        self._is_first = False
        events = self._feed.after(self._sequence)
        if self._failed or (self._feed.closed and not events):
            raise StopAsyncIteration  # the client's next try meets the actor's successor
        if self._reset_reason or events is None:
            return await self._reset()
        sizes = accumulate(len(event) + 1 for event in events)
        events = events[: sum(size <= BATCH_EVENT_BYTES_MAX for size in sizes)]
        self._sequence += len(events)
        return self._batch(events)

    async def _reset(self) -> bytes:
        reason, self._reset_reason = self._reset_reason or "replay_unavailable", None
        snapshot, self._snapshot = self._snapshot, None
        try:
            snapshot = snapshot or await self._daemon.family.ask(self._session_id, Capture())
            if snapshot.feed is not self._feed:
                raise Refusal(503, "session_restarted", "The session restarted. Watch it again.")
            view = await session_views.full(self._daemon, snapshot, self._tail)
        except Exception as error:
            self._failed = True
            why = {"code": "history_unavailable", "detail": as_refusal(error).problem.detail}
            return self._batch([orjson.dumps({"type": "failure", "data": why})])
        self._sequence = snapshot.sequence
        reset = orjson.dumps({"type": "reset", "data": {"reason": reason}})
        return self._batch([reset], b',"snapshot":' + orjson.dumps(view))

    def _batch(self, events: Sequence[bytes], more: bytes = b"") -> bytes:
        parts = self._feed.generation.encode(), self._sequence, b",".join(events), more
        return b'{"generation":"%b","cursor":%d,"events":[%b]%b}' % parts


class CollectionWatch:
    _READY = (b'{"type":"ready","data":{}}', b'{"type":"reset","data":{"reason":"initial"}}')
    _OVERFLOW = (b'{"type":"overflow","data":{}}',)

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self._is_first, self._has_ended = True, False

    async def __anext__(self) -> bytes:
        return b'{"events":[%b]}' % b",".join(await self._next_events())

    async def _next_events(self) -> Sequence[bytes]:
        if self._has_ended:
            raise StopAsyncIteration
        if self._is_first:
            self._is_first = False
            return self._READY
        with trio.move_on_after(KEEPALIVE_SECONDS):
            await self._subscription.wait()
        self._has_ended = self._subscription.closed
        return self._OVERFLOW if self._subscription.overflowed else self._subscription.take()


@contextmanager
def watch_collection(daemon: Daemon, wanted: SessionFilter) -> Iterator[CollectionWatch]:
    with daemon.bus.subscribe(wanted.matches) as subscription:
        yield CollectionWatch(subscription)
