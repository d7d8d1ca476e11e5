"""A session's events, in order and without a gap, over as many connections as that takes."""

from collections.abc import Generator, Iterator

from attrs import evolve

from daemon.client.api import Client, session_path
from daemon.client.errors import ProtocolError, Refused, Unavailable
from daemon.client.events import Event, MissingReset, Reset, read_batch
from daemon.client.link import Backoff
from daemon.client.shapes import ActiveOutput, Cursor, Session
from daemon.client.transport import Request, stream


class Watch:
    def __init__(self, client: Client, session_id: str, snapshot: Session | None = None) -> None:
        """A `snapshot` that the caller has read already is delivered as the first reset."""
        self.cursor: Cursor | None = None
        self._client, self._session_id = client, session_id
        self._snapshot = snapshot
        self._has_missed_a_reset = self._is_stopped = False
        self._reached: Cursor | None = None
        """Of the event last handed out, which does not count as delivered yet."""

    def events(self) -> Generator[Event, None, None]:
        """An event counts as delivered when the next is asked for. A later call resumes there."""
        backoff = Backoff(self._client.link.when_delayed)
        while not self._is_stopped:
            try:
                if self._snapshot:
                    self._reached = self._snapshot.cursor
                    yield self._with_output(self._snapshot)
                    self.cursor, self._snapshot = self._snapshot.cursor, None
                yield from self._one_connection(backoff)
                if not self._is_stopped:
                    raise Unavailable("The daemon keeps closing the session's event stream.")
            except Unavailable as error:
                backoff.wait_or_raise(error)
            except MissingReset:
                if self._has_missed_a_reset:
                    raise
                self._has_missed_a_reset = True
                self.recover()
            except Refused as refusal:
                if refusal.code != "active_output_expired":
                    backoff.outlast_rotation(refusal)
                    continue
                self.recover()
                backoff.wait_or_raise(Unavailable(str(refusal)))

    def catch_up(self, events: Iterator[Event], cursor: Cursor | None) -> Iterator[Event]:
        """Those of `events()` that lead up to the cursor, or without one, up to the present."""
        if self._reached is None:
            yield next(events)
        assert self._reached is not None
        generation = self._reached.generation
        if cursor is None or cursor.generation != generation:  # of which either may be the older
            cursor = self._client.session(self._session_id).cursor
        while cursor and self._reached and self._reached.generation == generation:
            if cursor.generation == generation and cursor.sequence <= self._reached.sequence:
                return
            yield next(events)

    def stop(self) -> None:
        """For another thread: `events()` ends at the next batch or keepalive."""
        self._is_stopped = True

    def recover(self) -> None:
        """Have the next connection begin with a reset."""
        self.cursor = self._reached = self._snapshot = None

    def _one_connection(self, backoff: Backoff) -> Iterator[Event]:
        query: dict[str, object] = {"tail": 0}
        if self.cursor:
            query |= {"after_generation": self.cursor.generation, "after_seq": self.cursor.sequence}
        request = Request("GET", session_path(self._session_id), query)
        with stream(self._client.link.resolve(backoff), request) as batches:
            for batch in batches:
                if self._is_stopped:
                    return
                for event, cursor in read_batch(batch, self.cursor):
                    self._reached = cursor
                    yield self._with_output(event.snapshot) if isinstance(event, Reset) else event
                    self.cursor = cursor
                backoff.reset()

    def _with_output(self, snapshot: Session) -> Reset:
        outputs = [self._inline(output) for output in snapshot.active_output]
        return Reset(evolve(snapshot, active_output=outputs))

    def _inline(self, output: ActiveOutput) -> ActiveOutput:
        if (reference := output.reference) is None:
            return output
        data = self._client.content(reference.url).get(reference.field, b"")
        if len(data) != reference.bytes:
            raise ProtocolError("active output is not of its stated size")
        return evolve(output, text=data.decode(errors="replace"), reference=None)
