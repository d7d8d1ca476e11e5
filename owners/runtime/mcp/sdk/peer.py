"""One conversation with a server, from the handshake until either side hangs up."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Literal, TypeVar

import httpx2
import mcp_types as types
import trio
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from owners.common.shapes import Json
from owners.common.text import mend
from owners.runtime.mcp.offers import BadRequest, Declined, Forgotten, Offer, Trouble, Unanswered
from owners.runtime.mcp.sdk import content
from owners.runtime.mcp.sdk.http import Http, RequestFailed
from owners.runtime.mcp.sdk.listing import Clean, Listing, adapt_tools
from owners.runtime.mcp.sdk.stdio import Stdio
from owners.runtime.mcp.sdk.wire import Wire
from owners.settings.mcp import Server
from owners.tools.declaration import ToolResult

CALLS_AT_ONCE_MAX = 64
RELIST_PAUSE_SECONDS = 1.0
RELISTEN_PAUSE_SECONDS = 5.0
STRAGGLER_SECONDS_MAX = 2.0
LAST_WORDS_CHARS_MAX = 1000

T = TypeVar("T")
OnOffer = Callable[["Peer", Offer], None]

_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout)
_US = types.Implementation(name="creche", version="0.1.0")


async def converse(
    server: Server,
    folder: str | None,
    variables: Mapping[str, str],
    clean: Clean,
    on_offer: OnOffer,
) -> None:
    """Always ends by raising Trouble, unless it is cancelled.

    The older handshake goes first. Many servers exit or go silent if anything else does, while one
    that knows only the newer protocol declines it politely.
    """
    deadline = trio.current_time() + server.definition.startup_timeout_ms / 1000
    modes: tuple[Literal["legacy", "auto"], ...] = ("legacy", "auto")
    for mode in modes:
        transport = Http(server) if folder is None else Stdio(server, folder, variables)
        peer = Peer(server, clean, on_offer)
        trouble = await peer.run(transport, mode, deadline)
        if peer.was_greeted or not isinstance(trouble, Declined):
            break
    if last_words := clean(transport.last_words)[-LAST_WORDS_CHARS_MAX:]:
        raise Trouble(f"{trouble} Its stderr ends:\n{last_words}")
    raise trouble


class Peer:
    def __init__(self, server: Server, clean: Clean, on_offer: OnOffer) -> None:
        self.was_greeted = False
        self._server = server
        self._clean = clean
        self._on_offer = on_offer
        self._wire = Wire()
        self._calls = trio.CapacityLimiter(CALLS_AT_ONCE_MAX)
        self._offer_changed = trio.Event()
        self._client: Client

    @property
    def is_usable(self) -> bool:
        return not self._wire.broken.is_set()

    async def run(self, transport: Http | Stdio, mode: str, deadline: float) -> Trouble:
        """Returns why it ended."""
        wire = self._wire
        limit_ms = self._server.definition.startup_timeout_ms
        try:
            with trio.CancelScope(deadline=deadline) as starting:
                async with transport.open() as channel, trio.open_nursery() as nursery:
                    self._client = Client(
                        wire.over(channel),
                        mode=mode,
                        client_info=_US,
                        message_handler=self._hear,
                        middleware=[adapt_tools],
                        cache=None,
                        validate_tool_results=False,  # The call has run: any result beats none.
                    )
                    nursery.start_soon(self._talk, starting)
                    await wire.broken.wait()
                    await self._await_stragglers()
                    nursery.cancel_scope.cancel()
            wire.drop(Trouble(f"was not ready within its startup_timeout_ms of {limit_ms}."))
        except Exception as error:
            wire.drop(_as_trouble(error))
        finally:
            wire.drop()
        return wire.trouble or Trouble("closed the connection.")

    async def ask(self, request: Callable[["Peer"], Awaitable[T]]) -> T:
        """Raises only Trouble. If cancelled or out of time, it tells the server to stop."""
        limit_ms = self._server.definition.call_timeout_ms
        try:
            with trio.move_on_after(limit_ms / 1000):
                async with self._calls:
                    return await request(self)
        except Exception as error:
            raise self._note_failure(error) from None
        self._offer_changed.set()  # Listing shows whether it is the call that hung, or the server.
        raise Unanswered(f"did not answer within its call_timeout_ms of {limit_ms}.")

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        return content.of_call(await self._client.call_tool(tool, _sendable(arguments)))

    async def render(self, prompt: str, arguments: Mapping[str, str]) -> str:
        return content.of_prompt(await self._client.get_prompt(prompt, _sendable(arguments)))

    async def read_resource(self, uri: str) -> ToolResult:
        return content.of_resource(await self._client.read_resource(uri))

    async def list_resources(self, cursor: str | None) -> ToolResult:
        page = await self._client.list_resources(cursor=cursor or None)
        templates: list[types.ResourceTemplate] = []
        if not cursor:
            with suppress(MCPError):  # Many servers have no such method.
                templates = await Listing(self._client, self._server, self._clean).templates()
        return content.of_resource_list([*templates, *page.resources], page.next_cursor)

    def _note_failure(self, error: Exception) -> Trouble:
        if isinstance(trouble := _as_trouble(error), Forgotten):
            self._wire.drop(trouble)
        return trouble

    async def _talk(self, starting: trio.CancelScope) -> None:
        try:
            async with self._client, trio.open_nursery() as nursery:
                self.was_greeted = True
                nursery.start_soon(self._listen)
                offer = await self._list()
                starting.deadline = math.inf
                self._on_offer(self, offer)
                await self._follow_changes()
        except Exception as error:
            self._wire.drop(_as_trouble(error))

    async def _await_stragglers(self) -> None:
        """Other calls may be about to hear that they too were not run, and can be repeated."""
        if isinstance(self._wire.trouble, Forgotten):
            with trio.move_on_after(STRAGGLER_SECONDS_MAX):
                for _ in range(CALLS_AT_ONCE_MAX):
                    await self._calls.acquire_on_behalf_of(object())
            self._calls.total_tokens = math.inf

    async def _list(self) -> Offer:
        self._offer_changed = trio.Event()
        return await Listing(self._client, self._server, self._clean).read()

    async def _follow_changes(self) -> None:
        definition = self._server.definition
        patience = max(definition.call_timeout_ms, definition.startup_timeout_ms) / 1000
        while True:
            await self._offer_changed.wait()
            with trio.move_on_after(patience) as listing:
                try:
                    self._on_offer(self, await self._list())
                except (MCPError, RequestFailed, ValidationError) as error:  # The last list stays.
                    self._note_failure(error)
            if listing.cancelled_caught:
                self._wire.drop(Trouble("stopped answering."))
            await trio.sleep(RELIST_PAUSE_SECONDS)

    async def _hear(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self._offer_changed.set()

    async def _listen(self) -> None:
        """Under the newer protocol, a server tells of changes only while it is asked to."""
        can = self._client.server_capabilities
        may_change = any(kind and kind.list_changed for kind in (can.tools, can.prompts))
        while may_change and self._client.session.discover_result:
            with suppress(MCPError, RequestFailed, RuntimeError):
                listening = self._client.listen(tools_list_changed=True, prompts_list_changed=True)
                async with listening as changes:
                    self._offer_changed.set()  # For whatever happened while we were not.
                    async for _ in changes:
                        self._offer_changed.set()
            await trio.sleep(RELISTEN_PAUSE_SECONDS)


def _sendable(arguments: Mapping[str, object]) -> Json:
    """What the transport cannot encode would end the connection, for everyone."""
    try:
        text = mend(json.dumps(dict(arguments), ensure_ascii=False, allow_nan=False))
        types.JSONRPCNotification.model_validate_json(
            f'{{"jsonrpc":"2.0","method":"","params":{text}}}'
        )
    except (ValueError, RecursionError):
        raise BadRequest("cannot be sent NaN, infinity, or arguments so deeply nested.") from None
    sendable: Json = json.loads(text)
    return sendable


def _as_trouble(error: BaseException) -> Trouble:
    match error:
        case BaseExceptionGroup():
            return _as_trouble(error.exceptions[0])
        case Trouble():
            return error
        case RequestFailed():
            return error.trouble
        case ConnectionClosedError(__cause__=httpx2.RequestError() as cause):
            # A GET resumes the answer to a request that did arrive.
            is_unsent = isinstance(cause, _NO_CONNECTION) and cause.request.method == "POST"
            kind = Trouble if is_unsent else Unanswered
            return kind(f"could not be reached: {str(cause) or type(cause).__name__}.")
        case ConnectionClosedError():
            return Unanswered("closed the connection.")
        case ValidationError() | MCPError(code=types.PARSE_ERROR):
            return Unanswered("sent an answer that does not follow the protocol.")
        case MCPError(code=types.INVALID_PARAMS):
            return BadRequest(f"refused the request: {error.message}")
        case MCPError(code=types.CONNECTION_CLOSED):  # The SDK's own, for a stream that failed.
            return Unanswered(f"failed: {error.message}")
        case MCPError():
            return Declined(f"gave an error: {error.message}")
        case _:
            return Unanswered(f"could not be used: {str(error) or type(error).__name__}")
