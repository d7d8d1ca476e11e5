"""From a handler's reply, stream or exception to a response."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import orjson
from quart.wrappers.response import ResponseBody
from quart_trio.wrappers import TrioResponse

from daemon.http import problems
from daemon.http.call import Reply, Stream
from daemon.http.problems import HttpRefusal
from owners.common.refusal import REFUSALS, Refusal, as_refusal

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 1


def refusal_for(error: Exception) -> Refusal:
    if not isinstance(error, REFUSALS):
        log.error("A request failed", exc_info=error)
        detail = "creche has hit a bug of its own. daemon.log has more."
        return Refusal("broken", "internal_error", detail)
    if not isinstance(error, Refusal):  # the disk's fault, which the user should find in the log
        log.warning("%s", error)
    return as_refusal(error)


def problem(error: Exception) -> Reply:
    body = problems.document(refusal := refusal_for(error))
    headers = {"Content-Type": "application/problem+json"}
    if isinstance(refusal, HttpRefusal):
        headers |= refusal.headers
    if refusal.problem.kind in ("full", "unavailable"):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return Reply(body, body["status"], headers)


class _EventStream(ResponseBody):
    """Not a generator, because one must not yield inside a timeout or a subscription."""

    def __init__(self, stream: Stream, is_welcome: Callable[[], object]) -> None:
        self._stream, self._is_welcome = stream, is_welcome
        self._subscription = ExitStack()

    async def __aenter__(self) -> Self:
        self._next_batch = self._subscription.enter_context(self._stream.subscribe())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._subscription.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        batch = await self._next_batch()
        if batch is None or not self._is_welcome():  # the token may have been rotated meanwhile
            raise StopAsyncIteration
        return b"data: %b\n\n" % batch


def response(
    answer: Reply | Stream, usual_status: int = 200, is_welcome: Callable[[], object] = lambda: True
) -> TrioResponse:
    if isinstance(answer, Stream):
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        return TrioResponse(_EventStream(answer, is_welcome), 200, headers)
    headers = {"Content-Type": "application/json", **answer.headers}
    body = b"" if answer.body is None else answer.body
    body = body if isinstance(body, bytes) else orjson.dumps(body, default=problems.fill_in)
    return TrioResponse(body, answer.status or usual_status, headers)
