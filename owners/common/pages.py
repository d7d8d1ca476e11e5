"""Cutting a page to the room that its reply has."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeVar

from owners.common.shapes import Json, size

T = TypeVar("T")

REPLY_BYTES_MAX = 2**20
ITEMS_BYTES_MAX = REPLY_BYTES_MAX - 8192


def page(
    found: Sequence[T],
    limit: int,
    view: Callable[[T], Json],
    token_after: Callable[[T], str],
    bytes_max: int = ITEMS_BYTES_MAX,
) -> Json:
    """`found` holds one row more than `limit`, if there is one."""
    items = [view(row) for row in found[:limit]]
    count = sum(size <= bytes_max for size in accumulate(size(item) + 1 for item in items))
    token = token_after(found[count - 1]) if count < len(found) else None
    return {"items": items[:count], "next": token}


def described_page(
    found: Sequence[T],
    limit: int,
    row: Callable[[T], Json],
    token_after: Callable[[T], str],
    descriptor: Json,
) -> Json:
    """A page of the rows' resources. Its descriptor holds them again, so each counts twice."""
    room = ITEMS_BYTES_MAX - 2 * size(descriptor)
    cut = page(found, limit, row, token_after, room // 2)
    return {
        "items": [each["resource"] for each in cut["items"]],
        "next": cut["next"],
        "page": descriptor | {"rows": cut["items"]},
    }
