"""Time, IDs, and how long an ID is remembered.

A client names its request with a UUIDv7, which carries its time of minting. A decision is kept
until an unknown ID of that age would be refused, so no ID can ever take effect twice.
"""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import uuid_utils

from owners.common.refusal import Refusal

Clock = Callable[[], int]
"""The wall clock, in Unix milliseconds."""

RETENTION_MS = 7 * 24 * 3600 * 1000
CLOCK_SKEW_MS_MAX = 5 * 60 * 1000

_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
_EPOCH = datetime.fromtimestamp(0, UTC)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def timestamp(ms: int | None) -> str | None:
    if ms is None:
        return None
    return (_EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds")[:-6] + "Z"


def new_id() -> str:
    return str(uuid_utils.uuid7())


def _minted_at(identity: str) -> int | None:
    match = _UUID7.fullmatch(identity)
    return int(match[1] + match[2], 16) if match else None


def expiry(identity: str, finished_at: int) -> int:
    """When a finished decision may go. An ID from a fast clock stays young for longer."""
    return max(finished_at, _minted_at(identity) or 0) + RETENTION_MS + 1


def has_expired(expires_at: int | None, now: int) -> bool:
    return expires_at is not None and expires_at <= now


def expired() -> Refusal:
    detail = "This ID is over seven days old, so its outcome is no longer known."
    return Refusal("gone", "identity_expired", detail)


def refuse_if_expired(unknown_id: str, now: int) -> None:
    minted_at = _minted_at(unknown_id)
    if minted_at is not None and now - minted_at > RETENTION_MS:
        raise expired()


def require_fresh(unknown_id: str, now: int) -> None:
    refuse_if_expired(unknown_id, now)
    refuse_if_early(unknown_id, now)


def refuse_if_early(unknown_id: str, now: int) -> None:
    if (_minted_at(unknown_id) or 0) - now > CLOCK_SKEW_MS_MAX:
        detail = "This ID is dated over five minutes ahead. Set the client's clock right."
        raise Refusal("invalid", "identity_future", detail)
