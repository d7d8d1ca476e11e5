"""A server over streamable HTTP. The SDK follows a redirect only within the same origin."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
import trio
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared._per_request_error import PerRequestError

from owners.common.clients import CONNECT_SECONDS_MAX, Clients
from owners.runtime.mcp.offers import Declined, Forgotten, Trouble, Unanswered
from owners.runtime.mcp.sdk.wire import MESSAGE_BYTES_MAX, TOO_LARGE, Channel
from owners.settings.mcp import Server

GOODBYE_SECONDS_MAX = 1.0
NOTIFICATION_SECONDS_MAX = 5.0

_NOT_MCP = "Check its URL, which must speak streamable HTTP rather than the older SSE."
_NOT_ALLOWED = "Check its bearer token or headers. creche does not sign in to MCP servers."
_ADVICE = {401: _NOT_ALLOWED, 403: _NOT_ALLOWED, 404: _NOT_MCP, 405: _NOT_MCP}


class RequestFailed(PerRequestError):
    """The SDK hands this to the request's caller, and keeps the connection."""

    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble


class Http:
    last_words = ""

    def __init__(self, server: Server) -> None:
        self._server = server

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Channel]:
        url = self._server.definition.url or ""
        try:  # In a thread, as it loads certificates.
            client = await trio.to_thread.run_sync(Clients().for_url, url)
        except (ValueError, OSError, httpx2.InvalidURL):  # whose words may quote a password
            raise Trouble(
                "cannot be reached with the daemon's HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or "
                "SSL_CERT_FILE. Correct that, and restart the daemon."
            ) from None
        client.headers.update(self._server.headers)
        client.headers["Accept-Encoding"] = "identity"  # So that what we count is what we hold.
        client.event_hooks = {"request": [self._limit_wait], "response": [_check]}
        transport = streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=MESSAGE_BYTES_MAX,
            keep_open_on_network_error=True,
        )
        async with client, transport as (received, outgoing):
            yield received, outgoing.send

    async def _limit_wait(self, request: httpx2.Request) -> None:
        definition = self._server.definition
        if request.method == "DELETE":  # The SDK shields it.
            limit = httpx2.Timeout(GOODBYE_SECONDS_MAX)
        elif request.method == "GET":
            return
        elif request.extensions.get("mcp.message_kind") != "request":  # All else waits behind it.
            limit = httpx2.Timeout(NOTIFICATION_SECONDS_MAX)
        else:  # A server need not end the stream of a call that we cancelled, and the SDK does not.
            longest = max(definition.call_timeout_ms, definition.startup_timeout_ms) / 1000
            limit = httpx2.Timeout(longest + NOTIFICATION_SECONDS_MAX, connect=CONNECT_SECONDS_MAX)
        request.extensions["timeout"] = limit.as_dict()


async def _check(response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    kind = response.headers.get("content-type", "").lower()
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestFailed(Unanswered("compressed its answer, though asked not to."))
    if request.method == "POST" and status >= 400:
        # The standard says 404, but many servers follow an example that says 400.
        if status in (400, 404) and MCP_SESSION_ID in request.headers:
            raise RequestFailed(Forgotten(f"does not know our session (HTTP {status})."))
        may_explain = status in (400, 404, 500) and kind.startswith("application/json")
        if not may_explain:
            words = f"answered HTTP {status}. {_ADVICE.get(status, '')}".strip()
            raise RequestFailed(Declined(words) if status < 500 else Unanswered(words))
    if request.method == "DELETE" or status != 200 or not kind.startswith("text/event-stream"):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream)  # The SDK limits only events.


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream
        self._chunks = aiter(stream)
        self._bytes = 0

    def __aiter__(self) -> "_Bounded":
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._bytes += len(chunk)
        if self._bytes > MESSAGE_BYTES_MAX:
            raise RequestFailed(Unanswered(TOO_LARGE))
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
