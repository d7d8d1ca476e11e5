"""One attempt at a model: send the request, and stream the reply through a decoder."""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote_plus

import httpx2
import orjson
import trio
from attrs import evolve

from owners.common.clients import CONNECT_SECONDS_MAX, Clients, Untrusted
from owners.common.refusal import Refusal
from owners.common.shapes import Json, merge_patch
from owners.oauth.accounts import login_required
from owners.runtime.models import failures
from owners.runtime.models.decoding import Frame, Splitter, TooLarge
from owners.runtime.models.events import CallDelta, Failure, Finished, ModelEvent, TextDelta
from owners.runtime.models.protocols import CODECS
from owners.runtime.models.target import Target
from store.rows import Reason

FIRST_TOKEN_SECONDS_MAX = 900.0  # a local model may read a long prompt for minutes
SILENCE_SECONDS_MAX = 300.0
SILENCE_SLACK_SECONDS = 0.05
WIND_DOWN_SECONDS_MAX = 2.0
GIVE_WAY_SECONDS_APART = 0.1
CROWD_MIN = 8
CROWD_READS_PER_SECOND = 300
REST_SECONDS_MAX = 1.0
CAUGHT_UP_SECONDS = 0.001
AWAKE_SHARE = 0.25
"""Of a rest's length, to read what gathered. Over TLS each record takes a scheduler's pass."""
ERROR_BODY_BYTES_MAX = 64 * 1024
REASON_CHARS_MAX = 1000
KEY_START_CHARS = 64

_BAD_ENVIRONMENT = Reason(
    "proxy_invalid",
    "The daemon cannot use its HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or SSL_CERT_FILE. A proxy's URL "
    "must begin http://, https:// or socks5://. Correct that, and restart the daemon.",
)
_NOT_A_MODEL = Reason(
    "provider_protocol", "The provider's answer is neither a stream nor JSON. Check the endpoint."
)
_FRAME_TOO_LARGE = Reason("provider_protocol", "The provider sent a frame past the size limit.")

Listener = Callable[[ModelEvent], Failure | None]
"""Takes each event as it comes, and may end the attempt by returning a failure."""

Bearer = Callable[[str, str | None], Awaitable[str]]
"""Takes an account's ID and the token that was just refused, if any. Gives a token, or refuses."""


class Crowd:
    """The replies that stream just now. To be woken for a delta costs ten times its decoding."""

    def __init__(self) -> None:
        self.replies: set[_Reply] = set()
        self.turn = trio.Lock()

    @property
    def size(self) -> int:
        return len(self.replies)

    @property
    def rest_seconds(self) -> float:
        """How long each lets its deltas gather in the socket, once it has read all that came."""
        is_small = self.size < CROWD_MIN
        return 0 if is_small else min(self.size / CROWD_READS_PER_SECOND, REST_SECONDS_MAX)


class Transport:
    def __init__(self, bearer: Bearer | None = None) -> None:
        self._bearer, clients = bearer, Clients()
        self.client_for, self.aclose = clients.for_url, clients.aclose
        self.crowd = Crowd()

    async def with_token(self, target: Target) -> Target:
        """With its account's token, or if it has one already, with another. It may refuse."""
        if target.account_id is None:
            return target
        assert self._bearer is not None
        return evolve(target, api_key=await self._bearer(target.account_id, target.api_key))

    async def attempt(self, target: Target, request: Json, listen: Listener) -> Finished | Failure:
        try:
            target = await self.with_token(target)
            result = await self._send(target, request, listen)
            if result.http_status == 401 and (renewed := await self.with_token(target)) != target:
                result = await self._send(renewed, request, listen)
        except Refusal as refusal:
            return Failure(refusal.reason, retryable=refusal.problem.kind == "unavailable")
        if target.account_id and isinstance(result, Failure):
            return _as_an_account(result)
        return result

    async def _send(self, target: Target, request: Json, listen: Listener) -> Finished | Failure:
        try:
            client = self.client_for(target.endpoint)
        except (ValueError, OSError, httpx2.InvalidURL):  # whose words may quote a password
            return Failure(_BAD_ENVIRONMENT)
        try:
            result = await _exchange(client, target, request, _Reply(target, listen, self.crowd))
        except Untrusted as error:
            detail = f"Cannot use {target.endpoint}: {error}."
            result = Failure(Reason("provider_untrusted", detail))
        except httpx2.TransportError as error:
            detail = f"No answer from {target.endpoint}: {str(error) or type(error).__name__}"
            result = Failure(Reason("provider_unreachable", detail), retryable=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            result = Failure(Reason("provider_error", f"Cannot use {target.endpoint}: {error}"))
        if isinstance(result, Finished):
            return result
        detail = result.reason.detail
        # Providers quote the key that they refuse, and proxies the URL.
        secrets = {target.api_key or "", *target.secrets, *map(quote_plus, target.secrets)} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            detail = _without(secret, detail)
        return evolve(result, reason=Reason(result.reason.code, detail[:REASON_CHARS_MAX]))


def _without(key: str, detail: str) -> str:
    """A token can be longer than the part of a message that was kept, and so end it in half."""
    *whole, last = detail.split(key)
    before, cut_key, _ = last.partition(key[:KEY_START_CHARS])
    return "[key]".join([*whole, before + "[key]" * bool(cut_key)])


def _as_an_account(failure: Failure) -> Failure:
    """There is no key to check, so the advice differs."""
    if failure.reason.code != "provider_unauthorized":
        return failure
    said = failure.reason.detail.partition("It said: ")[2]
    refusal = login_required(f"The provider refused the account's token ({said}).")
    return evolve(failure, reason=refusal.reason)


async def _exchange(
    client: httpx2.AsyncClient, target: Target, request: Json, reply: "_Reply"
) -> Finished | Failure:
    url = httpx2.URL(target.url(CODECS[target.protocol].path), params=target.extras.query or None)
    body = orjson.dumps(merge_patch(request, target.extras.body))
    headers = target.headers() | {"Content-Type": "application/json", "Accept": "text/event-stream"}
    response = None
    with reply.patience:
        async with client.stream("POST", url, content=body, headers=headers) as response:
            if response.status_code != 200:
                return await _read_error(response, body)
            rate_limits = failures.rate_limits(response.headers, time.time())
            await reply.read(response)
    if response is None or response.status_code != 200:
        return reply.verdict()
    return evolve(reply.verdict(), http_status=200, limits=rate_limits)


class _Reply:
    """Carries a body's bytes through the decoder to the listener, and keeps the time."""

    def __init__(self, target: Target, listen: Listener, crowd: Crowd) -> None:
        first_token_seconds = target.first_token_seconds or FIRST_TOKEN_SECONDS_MAX
        self.patience = trio.move_on_after(first_token_seconds)
        self._silence_seconds = target.silence_seconds or SILENCE_SECONDS_MAX
        self._decoder, self._listen = CODECS[target.protocol].new_decoder(), listen
        self._stopped: Failure | None = None
        self._crowd, self._renews_at = crowd, -math.inf

    async def read(self, response: httpx2.Response) -> None:
        splitter, heard_at = Splitter(), trio.current_time()
        may_rest_at = gives_way_at = heard_at + GIVE_WAY_SECONDS_APART
        try:
            # Leaving this loop early would strand httpx2's generators, so it is only ever run to
            # its end, or cancelled.
            async for chunk in response.aiter_bytes():
                now = trio.current_time()
                try:
                    self._hear(splitter.feed(chunk), now)
                except TooLarge:
                    self._stopped = self._stopped or Failure(_FRAME_TOO_LARGE)
                may_rest = now - heard_at > CAUGHT_UP_SECONDS and now > may_rest_at
                rest = self._crowd.rest_seconds if may_rest else 0
                if self._stopped:
                    self.patience.cancel()
                elif (rest or now > gives_way_at) and not self._decoder.result:
                    await self._give_way(rest)
                    gives_way_at = trio.current_time() + GIVE_WAY_SECONDS_APART
                    may_rest_at = max(may_rest_at, trio.current_time() + rest * AWAKE_SHARE)
                heard_at = trio.current_time()
        except httpx2.TransportError:
            if self._decoder.result is None:
                raise
        finally:
            self._crowd.replies.discard(self)
        self._hear(splitter.close(), trio.current_time())
        if splitter.is_foreign and "event-stream" not in response.headers.get("content-type", ""):
            self._stopped = Failure(_NOT_A_MODEL)

    async def _give_way(self, seconds: float) -> None:
        """One reply gets the lock in each pass of the scheduler, which keeps the passes short.

        So on a busy processor it is deltas that wait, in their sockets, and not clients' requests.
        """
        self._crowd.replies.add(self)
        patience_left = self.patience.deadline - trio.current_time()
        self.patience.deadline = math.inf  # this wait is not the provider's silence
        # A cancellation must not leave `read`'s loop from here. It comes again at the next read.
        with suppress(trio.Cancelled):
            if seconds:
                await trio.sleep(seconds)
            async with self._crowd.turn:
                pass
        self.patience.deadline = trio.current_time() + patience_left

    def _hear(self, frames: list[Frame], now: float) -> None:
        # Keep-alives show that a proxy is alive, not that the model is, so they earn no patience.
        for frame in frames:
            for event in self._decoder.feed(frame):
                self._stopped = self._stopped or self._listen(event)
                if isinstance(event, CallDelta) or (isinstance(event, TextDelta) and event.text):
                    self._renew_patience(now)
        if self._decoder.result:  # only the count of tokens should still follow
            self.patience.deadline = min(self.patience.deadline, now + WIND_DOWN_SECONDS_MAX)

    def _renew_patience(self, now: float) -> None:
        """With some slack, since to move a deadline costs as much as to parse a delta."""
        if now >= self._renews_at:
            self._renews_at = now + SILENCE_SLACK_SECONDS
            self.patience.deadline = self._renews_at + self._silence_seconds

    def verdict(self) -> Finished | Failure:
        how = "went silent" if self.patience.cancelled_caught else "closed the stream"
        cut = Reason("provider_cut_off", f"The provider {how} before the answer was complete.")
        return self._stopped or self._decoder.result or Failure(cut, retryable=True)


async def _read_error(response: httpx2.Response, request: bytes) -> Failure:
    body = b""
    # The status says enough if the body never comes.
    with trio.move_on_after(CONNECT_SECONDS_MAX) as reading, suppress(httpx2.RequestError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > ERROR_BODY_BYTES_MAX:
                reading.cancel()
    return failures.from_response(
        response.status_code,
        response.headers,
        body[:ERROR_BODY_BYTES_MAX],
        # In a string the quotes would be escaped, so this finds only a real part.
        sent_images=b'"type":"image' in request or b'"type":"input_image"' in request,
    )
