"""The many ways in which providers say how much is left, and how long to wait.

Every function takes the Unix time as `now`, and gives seconds from then.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from owners.common.shapes import Json
from owners.runtime.models.events import RateLimit

WAIT_SECONDS_MAX = 366 * 86400.0
LIMITS_MAX = 16
UNIX_SECONDS_MIN = 1e9  # a larger number is a moment, not a length of time
UNIX_MILLISECONDS_MIN = 1e12

_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = (
    r"(\d{1,12}(?:\.\d{1,12})?) ?"
    r"(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z])"
)
_SPANS = rf"(?:{_SPAN}(?:,? (?:and )?)?)+"
_SAID_SPAN = re.compile(rf"(?:again|retry|resets?|wait)\D{{0,20}}?({_SPANS})", re.IGNORECASE)
_SAID_MOMENT = re.compile(
    r"(?:again|retry|reset|regain|until)\D{0,40}(\d{4}-\d\d-\d\d)"
    r"(?:(?:T| at | )(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?([+-]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_NAME = r"(?P<name>[a-z0-9_-]{1,40}?)"
_HEADERS = [
    re.compile(rf"(?:x-)?ratelimit-(?P<fact>limit|remaining|reset)(?:-{_NAME})?"),
    re.compile(rf"anthropic-ratelimit-{_NAME}-(?P<fact>limit|remaining|reset)"),
]
_WAIT_KEYS = ("retryDelay", "retry_after", "resets_in_seconds", "resets_at", "reset_at")


def _number(value: object) -> float | None:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return number if math.isfinite(number := float(value)) else None
    return None


def _unbounded_seconds(value: object, now: float) -> float | None:
    if (number := _number(value)) is not None:
        if number >= UNIX_MILLISECONDS_MIN:
            number /= 1000
        return number - now if number >= UNIX_SECONDS_MIN else number
    if not isinstance(value, str):
        return None
    if re.fullmatch(_SPANS, spans := value.strip().lower()):
        return sum(float(n) * _unit_seconds(unit) for n, unit in re.findall(_SPAN, spans))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    return None


def _unit_seconds(unit: str) -> float:
    return _UNIT_SECONDS.get(unit[:3]) or _UNIT_SECONDS[unit[0]]


def seconds_until(value: object, now: float) -> float | None:
    """Reads seconds, "6m0s", a Unix time, or a date in ISO's form or HTTP's."""
    seconds = _unbounded_seconds(value, now)
    return None if seconds is None else min(max(seconds, 0.0), WAIT_SECONDS_MAX)


def from_headers(headers: Mapping[str, str], now: float) -> tuple[RateLimit, ...]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for header, value in headers.items():
        for pattern in _HEADERS:
            if match := pattern.fullmatch(header.lower()):
                found[match["name"] or "requests"][match["fact"]] = value
    limits = [
        RateLimit(
            name,
            re.sub("[-_]", " ", name).capitalize(),
            _used_percent(_number(facts.get("limit")), _number(facts.get("remaining"))),
            seconds_until(facts.get("reset"), now),
        )
        for name, facts in sorted(found.items())
    ]
    return tuple(limits[:LIMITS_MAX])


def _used_percent(limit: float | None, remaining: float | None) -> float | None:
    if remaining == 0:
        return 100.0
    if limit is None or remaining is None or limit <= 0 or remaining < 0:
        return None
    return max(100 * (1 - remaining / limit), 0.0)


def details(error: Json) -> list[Json]:
    """Google gives an error a list of details, and Anthropic gives it one."""
    found = error.get("details")
    places = found if isinstance(found, list) else [found]
    return [place for place in places if isinstance(place, dict)]


def named_wait(headers: Mapping[str, str], error: Json, message: str, now: float) -> float | None:
    """The wait that an error asks for, from the most exact source that has one."""
    waits = (seconds_until(value, now) for value in _stated_waits(headers, error, message))
    return next((wait for wait in waits if wait is not None), None)


def _stated_waits(headers: Mapping[str, str], error: Json, message: str) -> Iterator[object]:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        yield milliseconds / 1000
    yield headers.get("retry-after")
    for place in [error, *details(error)]:
        yield from map(place.get, _WAIT_KEYS)
    if span := _SAID_SPAN.search(message):
        yield span[1].removesuffix("and ").rstrip(", ")
    if moment := _SAID_MOMENT.search(message):
        yield f"{moment[1]}T{moment[2] or '00:00'}{moment[3] or ''}"


def wait_for_reset(limits: tuple[RateLimit, ...]) -> float | None:
    """Until every limit that may be spent has been reset."""
    spent = [limit for limit in limits if limit.used_percent == 100] or [
        limit for limit in limits if limit.used_percent is None
    ]
    return max(filter(None, (limit.resets_in_seconds for limit in spent)), default=None)
