"""One request to one daemon. `http.client` loads quickly, and never goes through a proxy."""

import json
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from urllib.parse import quote, urlencode, urlsplit

from attrs import Factory, field, frozen

from daemon.client.decoding import Json, decode, parse
from daemon.client.errors import ClientError, ProtocolError, Refused, Unavailable
from daemon.client.shapes import Reason
from daemon.home import Record

REPLY_BYTES_MAX = 2**20
FRAME_BYTES_MAX = REPLY_BYTES_MAX + 1024
REPLY_SECONDS_MAX = 20.0
STREAM_SILENCE_SECONDS_MAX = 15.0  # three keepalives

_TRANSIENT_STATUSES = (408, 502, 503, 504)
# Asking again does not mend these.
_LASTING_CODES = ("settings_invalid", "models_unavailable", "search_damaged")


@frozen
class Request:
    method: str
    path: str
    query: Mapping[str, object] = Factory(dict)
    """Parameters that are None are left out."""
    body: Json | None = field(default=None, repr=False)
    headers: Mapping[str, str] = Factory(dict)
    work_seconds_max: float = 0
    """How much longer than usual the daemon may take over it."""

    @property
    def target(self) -> str:
        query = urlencode({name: value for name, value in self.query.items() if value is not None})
        return self.path + ("&" if "?" in self.path else "?") + query if query else self.path


@frozen
class Reply:
    body: Json
    etag: str | None


def below(path: str, *segments: str) -> str:
    return "/".join([path, *(quote(segment, safe="") for segment in segments)])


def exchange(record: Record, request: Request, seconds_max: float = REPLY_SECONDS_MAX) -> Reply:
    seconds_max += request.work_seconds_max
    with _send(record, request, "application/json", seconds_max) as response:
        body = {} if response.status == 204 else parse(_read(response))
        return Reply(body, response.getheader("ETag"))


def stream(record: Record, request: Request) -> closing[Generator[Json, None, None]]:
    """The `data` of each server-sent event, until the daemon ends the stream."""
    return closing(_frames(record, request))


def _frames(record: Record, request: Request) -> Generator[Json, None, None]:
    with _send(record, request, "text/event-stream", STREAM_SILENCE_SECONDS_MAX) as response:
        if response.headers.get_content_type() != "text/event-stream":
            raise ProtocolError("it answered a watch with no event stream")
        data = bytearray()
        while line := response.readline(FRAME_BYTES_MAX):
            if len(data) + len(line) >= FRAME_BYTES_MAX:
                raise ProtocolError("an event is too large")
            if line.startswith(b"data:"):
                data += line.removeprefix(b"data:")
            elif data and line in (b"\n", b"\r\n"):
                yield parse(bytes(data))
                data.clear()


@contextmanager
def _send(record: Record, request: Request, accept: str, seconds: float) -> Iterator[HTTPResponse]:
    headers = {"Authorization": f"Bearer {record.token}", "Accept": accept, **request.headers}
    body = None
    if request.body is not None:
        body = json.dumps(request.body).encode()
        is_patch = request.method == "PATCH"
        headers["Content-Type"] = "application/merge-patch+json" if is_patch else "application/json"
    try:
        with closing(HTTPConnection(urlsplit(record.url).netloc, timeout=seconds)) as connection:
            connection.request(request.method, request.target, body, headers)
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise _failure(response)
                yield response
    except (OSError, HTTPException) as error:
        why = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable(f"The daemon at {record.url} does not answer ({why}).") from None


def _read(response: HTTPResponse) -> bytes:
    data = response.read(REPLY_BYTES_MAX + 1)
    if len(data) > REPLY_BYTES_MAX:
        raise ProtocolError("a reply is too large")
    if response.length:  # a sized read does not complain of a cut body
        raise IncompleteRead(data)
    return data


def _failure(response: HTTPResponse) -> ClientError:
    status = response.status
    try:
        problem = decode(parse(_read(response)), Reason)
    except ProtocolError:
        if status not in _TRANSIENT_STATUSES:
            return ProtocolError(f"it answered {status} and gave no reason")
        return Unavailable(f"The daemon answered {status}.")
    if status in _TRANSIENT_STATUSES and problem.code not in _LASTING_CODES:
        wait = response.getheader("Retry-After", "")
        return Unavailable(problem.detail, int(wait) if wait.isdecimal() else 0)
    if status == 401:
        detail = "The daemon refused the token in daemon.json. Run `creche stop`, and try again."
        return Refused(status, problem.code, detail)
    return Refused(status, problem.code, problem.detail)
