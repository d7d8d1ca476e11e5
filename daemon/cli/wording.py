"""IDs, times and folders, short enough for a column."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime

ID_CHARS_MIN = 13
"""A UUIDv7's whole timestamp. Less would soon begin a later session's ID as well."""

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def unique_chars(ids: Iterable[str]) -> int:
    """How much of each ID tells them all apart."""
    distinct, chars = set(ids), ID_CHARS_MIN
    while len({each[:chars] for each in distinct}) < len(distinct):
        chars += 1
    return chars


def age(moment: datetime | None) -> str:
    if moment is None:
        return "-"
    seconds = int((datetime.now(UTC) - moment).total_seconds())
    return next(
        (f"{seconds // size} {unit} ago" for unit, size in _UNITS if seconds >= size), "now"
    )


def folder_name(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path.removeprefix(home) if home and f"{path}/".startswith(f"{home}/") else path


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
