"""One server over time. It may start, fail and come back, while its tools stay the same objects."""

import importlib
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import trio

from owners.common.secrets import redact
from owners.common.shapes import Json
from owners.common.text import abridge
from owners.runtime.mcp.offers import (
    Forgotten,
    Offer,
    RemoteTool,
    Trouble,
    Unanswered,
    own_secrets,
    tool_name,
)
from owners.runtime.mcp.schemas import without_idle_nulls
from owners.settings.mcp import Server
from owners.tools.declaration import Tool, ToolResult
from owners.workspace.kernel.launch import without_secrets
from store.rows import Reason

if TYPE_CHECKING:
    from owners.runtime.mcp.sdk.peer import Peer

FIRST_BACKOFF_SECONDS = 5.0
BACKOFF_SECONDS_MAX = 300.0
HEALTHY_AFTER_SECONDS = 60.0
DETAIL_BYTES_MAX = 1500

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\0-\x08\x0b-\x1f\x7f-\x9f]")

Environment = Callable[[], Awaitable[dict[str, str]]]

T = TypeVar("T")
logger = logging.getLogger(__name__)


async def load_sdk() -> None:
    await trio.to_thread.run_sync(
        importlib.import_module, "owners.runtime.mcp.sdk.peer", abandon_on_cancel=True
    )


class Connection:
    def __init__(
        self,
        server: Server,
        folder: str | None,
        secrets: Callable[[], Collection[str]],
        environment: Environment,
        claim_room: Callable[[], None] = lambda: None,
    ) -> None:
        self.server = server
        self.folder = folder
        self.offer = Offer()
        self.tools: Sequence[Tool] = ()
        self.failure: Reason | None = None
        self.is_running = False
        self.lifetime = trio.CancelScope()
        self._known_secrets = secrets
        self._environment = environment
        self._claim_room = claim_room  # Raises Trouble if there is none.
        self._peer: Peer | None = None
        self._trouble = Trouble()  # What `failure` was made from.
        self._wanted = trio.Event()
        self._changed = trio.Event()
        self._strikes = 0
        self._retry_at = 0.0

    @property
    def is_ready(self) -> bool:
        return self._peer is not None and self._peer.is_usable

    async def settled(self) -> None:
        await trio.lowlevel.checkpoint()
        while not (self.is_ready or self.failure):
            await self._changed.wait()

    def revive(self, now: bool = False) -> None:
        is_due = now or trio.current_time() >= self._retry_at
        if self.failure and is_due and not self.lifetime.cancel_called:
            self.failure = None
            self._wanted.set()

    async def run(self) -> None:
        """Until `lifetime` is cancelled."""
        try:
            with self.lifetime:
                while True:
                    self._wanted = trio.Event()
                    await self._converse()
                    await self._wanted.wait()
        finally:
            self._fail(Trouble("is no longer connected."))

    async def ask(self, request: Callable[["Peer"], Awaitable[T]]) -> T:
        """Reconnects if need be. Repeats the request only when it is known not to have run."""
        try:
            return await self._ask_once(request)
        except Forgotten:
            return await self._ask_once(request)

    async def ask_as_tool(
        self, request: Callable[["Peer"], Awaitable[ToolResult]], stop: trio.Event
    ) -> ToolResult:
        result = ToolResult("interrupted", "[interrupted; the call may have had effects]")

        async def watch() -> None:
            await stop.wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            try:
                result = await self.ask(request)
            except Unanswered as trouble:
                doubt = "The call may have had effects, and was not repeated."
                result = ToolResult("error", f"{self.explain(trouble)}\n{doubt}")
            except Trouble as trouble:
                result = ToolResult("error", self.explain(trouble))
            nursery.cancel_scope.cancel()
        return result

    def explain(self, trouble: Trouble) -> str:
        """A sentence that is safe to show. Clean first, so that no cut leaves half a secret."""
        words = _CONTROLS.sub("", self.clean(str(trouble)))
        return f"The MCP server {self.server.name} {abridge(self.clean(words), DETAIL_BYTES_MAX)}"

    def clean(self, text: str) -> str:
        return redact(text, self._secrets())

    def _secrets(self) -> list[str]:
        return [*self._known_secrets(), *own_secrets(self.server)]

    async def _ask_once(self, request: Callable[["Peer"], Awaitable[T]]) -> T:
        await self._outlast(self._peer)
        self.revive()
        await self.settled()
        if self.failure:
            wait = max(self._retry_at - trio.current_time(), 1)
            raise Trouble(f"{self._trouble}\nNothing was sent. Try again in {wait:.0f} s.")
        peer = self._peer
        assert peer
        try:
            answer = await peer.ask(request)
        except Unanswered:
            if peer.is_usable:
                raise
            await self._outlast(peer)  # Why it ended is known once its process has.
            raise Unanswered(str(self._trouble)) from None
        self._strikes = 0
        return answer

    async def _outlast(self, peer: "Peer | None") -> None:
        """Wait until it is gone, if it is on its way out."""
        while peer and peer is self._peer and not peer.is_usable:
            await self._changed.wait()

    async def _converse(self) -> None:
        began, trouble = trio.current_time(), Trouble("closed the connection.")
        try:
            self._claim_room()
            self.is_running = True
            await load_sdk()
            from owners.runtime.mcp.sdk.peer import converse

            inherited = await self._environment() if self.folder else {}
            variables = without_secrets(inherited, self._secrets())
            await converse(self.server, self.folder, variables, self.clean, self._on_offer)
        except Trouble as error:
            trouble = error
        except Exception as error:  # Its words may quote the server, so they stay out of the log.
            logger.error("The MCP client failed with %s", type(error).__name__)
            trouble = Trouble(f"could not be used: {error!r}")
        finally:
            self.is_running = False
        if self._peer and trio.current_time() > began + HEALTHY_AFTER_SECONDS:
            self._strikes = 0
        # A server that worked gets one new start at once.
        is_excused = self._peer and (self._strikes == 0 or isinstance(trouble, Forgotten))
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(self._strikes, 16), BACKOFF_SECONDS_MAX)
        self._retry_at = trio.current_time() + (0 if is_excused else backoff)
        self._strikes += 1
        logger.info("The MCP server %r is not connected", self.server.name)
        self._fail(trouble)

    def _fail(self, trouble: Trouble) -> None:
        self._peer, self._trouble = None, trouble
        self.failure = Reason("mcp_connection_failed", self.explain(trouble))
        self._announce()

    def _on_offer(self, peer: "Peer", offer: Offer) -> None:
        if offer.tools != self.offer.tools:
            self.tools = tuple(map(self._as_tool, offer.tools))
        if offer != self.offer:
            self.offer = offer
        self._peer = peer
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def _as_tool(self, tool: RemoteTool) -> Tool:
        name = tool_name(self.server.name, tool.name)
        return Tool(name, tool.description, "unknown", tool.schema, partial(self._call, tool))

    async def _call(self, tool: RemoteTool, arguments: Json, stop: trio.Event) -> ToolResult:
        arguments = without_idle_nulls(arguments, tool.schema)
        return await self.ask_as_tool(lambda peer: peer.call(tool.name, arguments), stop)
