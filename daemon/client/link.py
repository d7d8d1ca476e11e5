"""The way to whichever daemon serves a home just now, and the rule for trying again."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from attrs import frozen

from daemon.client.decoding import Json, decode
from daemon.client.errors import Mismatch, NoDaemon, ProtocolError, Refused, Unavailable
from daemon.client.shapes import Notice, Server
from daemon.client.transport import REPLY_SECONDS_MAX, Reply, Request, exchange
from daemon.home import PROTOCOL, Home, Record

T = TypeVar("T")

REQUIRED_CAPABILITIES = {
    "session_replay": 2,
    "durable_inputs": 1,
    "collection_invalidation": 1,
    "tool_progress": 1,
}
FIRST_RETRY_SECONDS = 0.05
RETRY_SECONDS_MAX = 1.0
PATIENCE_SECONDS = 20.0
UNEXPLAINED_WAIT_SECONDS_MAX = 1.0
TOKEN_RETRIES_MAX = 5


@frozen
class _Greeting:
    """All that a daemon of another protocol can be expected to say."""

    protocol: int


def _require_protocol(protocol: int) -> None:
    if protocol != PROTOCOL:
        raise Mismatch(f"speaks protocol {protocol}, and this creche speaks {PROTOCOL}")


def attach(record: Record, seconds_max: float = REPLY_SECONDS_MAX) -> Server:
    """Check that we can work with this daemon. Starts and stops nothing."""
    _require_protocol(record.protocol)
    body = exchange(record, Request("GET", "/server"), seconds_max).body
    _require_protocol(decode(body, _Greeting).protocol)
    server = decode(body, Server)
    lacking = [
        f"{name} {version}"
        for name, version in REQUIRED_CAPABILITIES.items()
        if server.capabilities.get(name, 0) < version
    ]
    if lacking:
        raise Mismatch(f"lacks the capability {' and '.join(lacking)}")
    return server


class Backoff:
    """Capped, jittered waits, for a bounded time from the first failure."""

    def __init__(self, when_delayed: Callable[[Unavailable], None] | None) -> None:
        self._when_delayed = when_delayed
        self.reset()

    def reset(self) -> None:
        self._seconds = FIRST_RETRY_SECONDS
        self._since: float | None = None
        self._explained: str | None = None
        self._token_retries = 0

    def outlast_rotation(self, refusal: Refused) -> None:
        """Raises all but a 401. While the token changes, its file and the daemon briefly differ."""
        if refusal.status != 401 or self._token_retries == TOKEN_RETRIES_MAX:
            raise refusal
        time.sleep(FIRST_RETRY_SECONDS * 2**self._token_retries)
        self._token_retries += 1

    def wait_or_raise(self, error: Unavailable) -> None:
        self._since = self._since or time.monotonic()
        seconds = max(self._seconds * random.uniform(0.5, 1), error.retry_after_seconds)
        waited = time.monotonic() - self._since
        if waited + seconds > PATIENCE_SECONDS:
            raise error
        is_long = waited >= UNEXPLAINED_WAIT_SECONDS_MAX or seconds > UNEXPLAINED_WAIT_SECONDS_MAX
        if is_long and self._when_delayed and self._explained != str(error):
            self._explained = str(error)
            self._when_delayed(error)
        time.sleep(seconds)
        self._seconds = min(self._seconds * 2, RETRY_SECONDS_MAX)


class Link:
    def __init__(
        self,
        home: Home,
        when_absent: Callable[[], Record] | None = None,
        when_delayed: Callable[[Unavailable], None] | None = None,
    ) -> None:
        self.home = home
        self.when_absent = when_absent
        """Returns once there is a daemon again, or raises. Without it, absence is an error."""
        self.when_delayed = when_delayed
        """Told why, once retries have gone on for long enough to notice."""
        self.capabilities: dict[str, int] = {}
        self.notices: list[Notice] = []
        """Like the capabilities, of the daemon that was last reached."""
        self._attached: Record | None = None

    @property
    def was_reached(self) -> bool:
        return self._attached is not None

    def resolve(self, backoff: Backoff) -> Record:
        """Looks afresh each time: once a daemon has gone, its port may be anybody's."""
        if (record := self.home.live_record()) is None:
            if self.when_absent is None:
                raise NoDaemon(f"No daemon is running for {self.home.root}.")
            record = self.when_absent()
            backoff.reset()
        if record != self._attached:
            if (server := attach(record)).state == "draining":
                raise Unavailable("The daemon is stopping.")
            self._attached, self.capabilities = record, server.capabilities
            self.notices = server.notices
        return record

    def require(self, capability: str) -> None:
        """For what a daemon of an earlier release does not have."""
        if not self.was_reached:
            self.send(Request("GET", "/server"))
        if not self.capabilities.get(capability):
            raise Mismatch(f"lacks the capability {capability}")

    def try_once(self, request: Request, seconds_max: float) -> Reply:
        """For what is not worth a wait or a start: asks only the daemon that was last reached."""
        if self._attached is None or self.home.live_record() != self._attached:
            raise NoDaemon("The daemon has gone.")
        return exchange(self._attached, request, seconds_max)

    def ask(self, request: Request, shape: type[T]) -> T:
        return decode(self.send(request).body, shape)

    def read_with_etag(self, path: str, query: Json | None = None) -> tuple[Json, str]:
        """A document, and the ETag that a change to it must name."""
        reply = self.send(Request("GET", path, query or {}))
        if reply.etag is None:
            raise ProtocolError("a document came without its ETag")
        return reply.body, reply.etag

    def send(self, request: Request) -> Reply:
        """Reads are repeated, as are PUTs, which name their own ID. All else is sent once."""
        backoff = Backoff(self.when_delayed)
        while True:
            record = None
            try:
                record = self.resolve(backoff)
                return exchange(record, request)
            except Unavailable as error:
                if record and request.method not in ("GET", "PUT"):
                    raise
                backoff.wait_or_raise(error)
            except Refused as refusal:  # of which nothing was done
                backoff.outlast_rotation(refusal)
