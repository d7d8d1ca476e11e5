"""From a handler's reply, stream or exception to a response. The one place that maps errors."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import orjson
from quart.wrappers.response import ResponseBody
from quart_trio.wrappers import TrioResponse

from daemon.http.call import Reply, Stream
from owners.common.refusal import Refusal
from owners.session import views
from store.database import StorageError

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 1


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, StorageError):
        log.warning("%s", error)
        return Refusal(503, error.code, str(error))
    log.error("A request failed", exc_info=error)
    return Refusal(500, "internal_error", "creche has hit a bug of its own. daemon.log has more.")


def problem(error: Exception) -> Reply:
    refusal = as_refusal(error)
    headers = {"Content-Type": "application/problem+json", **refusal.headers}
    if refusal.problem.status in (429, 503):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return Reply(views.problem(refusal.problem) | refusal.members, refusal.problem.status, headers)


class _EventStream(ResponseBody):
    """Not a generator, because one must not yield inside a timeout or a subscription."""

    def __init__(self, stream: Stream, is_welcome: Callable[[], object]) -> None:
        self._stream, self._is_welcome = stream, is_welcome
        self._subscription = ExitStack()

    async def __aenter__(self) -> Self:
        self._batches = self._subscription.enter_context(self._stream.subscribe())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._subscription.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        batch = await anext(self._batches)
        if not self._is_welcome():  # the token has been rotated since the stream began
            raise StopAsyncIteration
        return b"data: %b\n\n" % batch


def response(
    answer: Reply | Stream, is_welcome: Callable[[], object] = lambda: True
) -> TrioResponse:
    if isinstance(answer, Stream):
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        return TrioResponse(_EventStream(answer, is_welcome), 200, headers)
    headers = {"Content-Type": "application/json", **answer.headers}
    body = b"" if answer.body is None else answer.body
    body = body if isinstance(body, bytes) else orjson.dumps(body)
    return TrioResponse(body, answer.status, headers)
