"""Collections that come a page at a time."""

from collections.abc import Callable, Iterator

from attrs import frozen

from daemon.client.decoding import Json, decode
from daemon.client.transport import Reply, Request

PAGE_ITEMS_MAX = 200

Send = Callable[[Request], Reply]


@frozen
class _Page:
    next: str | None


def pages(send: Send, path: str, **query: object) -> Iterator[Json]:
    while True:
        page = send(Request("GET", path, query)).body
        token = decode(page, _Page).next
        yield page
        if token is None:
            return
        query["next"] = token


def listing(send: Send, path: str, **query: object) -> Iterator[Json]:
    for page in pages(send, path, **{"limit": PAGE_ITEMS_MAX} | query):
        yield from decode(page.get("items"), list[Json])
