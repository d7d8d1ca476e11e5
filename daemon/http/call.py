"""What a handler is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from attrs import Factory, field, frozen

from daemon.claim import Claim
from daemon.http.keyring import Keyring
from daemon.shutdown import Shutdown
from owners.common.bus import Bus
from owners.common.identity import Clock
from owners.common.refusal import invalid
from owners.common.shapes import Json
from owners.family.handle import Family
from owners.family.storage import Surveyor
from owners.oauth.handle import OAuth
from owners.runtime.handle import Runtime
from owners.session.live.spool import Spool
from owners.settings.handle import Settings
from owners.workspace.browsing import Browser
from store.owner import Store


@frozen
class Daemon:
    """The owners that handlers speak to."""

    claim: Claim
    keyring: Keyring
    shutdown: Shutdown
    clock: Clock
    store: Store
    settings: Settings
    family: Family
    bus: Bus
    spool: Spool
    browser: Browser
    surveyor: Surveyor
    runtime: Runtime
    oauth: OAuth


@frozen
class Call:
    """A request that the contract has accepted."""

    parameters: Mapping[str, Any]
    """From the path, query and headers, typed, and with the contract's defaults filled in."""
    given: frozenset[str]
    """The query parameters that the caller really sent."""
    body: Json = field(repr=False)
    wants_stream: bool
    head: Mapping[str, str] = field(repr=False)
    is_anonymous: bool
    """The operation takes no token, so its handler must judge the caller."""
    raw_body: bytes = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def refuse(self, *names: str, when: str) -> None:
        if unwanted := self.given.intersection(names):
            raise invalid(f"Leave out {', '.join(sorted(unwanted))} {when}.")


@frozen
class Reply:
    body: object
    """Sent as JSON, unless it is bytes."""
    status: int = 200
    headers: Mapping[str, str] = Factory(dict)


class Batches(Protocol):
    async def __anext__(self) -> bytes:
        """The next encoded batch. There is one at least every few seconds."""


@frozen
class Stream:
    """An event stream. Its subscription lasts for exactly as long as it is being sent."""

    subscribe: Callable[[], AbstractContextManager[Batches]]


Handler = Callable[[Daemon, Call], Awaitable[Reply | Stream]]
