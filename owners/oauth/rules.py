"""How a login's intent is compared, and how long its ID is remembered."""

import hmac
import json
from uuid import UUID

from owners.common.refusal import Refusal
from owners.common.shapes import Json

RETENTION_MS = 15 * 60 * 1000


def fingerprint(daemon_key: bytes, login_id: str, request: Json) -> str:
    """Keyed, because a form may hold a secret that is short enough to guess."""
    key = hmac.digest(daemon_key, b"creche login intent", "sha256")
    return hmac.digest(
        key, json.dumps([login_id, request], sort_keys=True).encode(), "sha256"
    ).hex()


def _minted_at(login_id: str) -> int:
    return UUID(login_id).int >> 80


def forget_at(login_id: str, ended_at: int) -> int:
    """Not before the ID would be refused as too old, which is later if its clock was fast."""
    return max(ended_at, _minted_at(login_id)) + RETENTION_MS + 1


def refuse_if_expired(unknown_id: str, now: int) -> None:
    try:
        is_dated = UUID(unknown_id).version == 7
    except ValueError:
        return
    if is_dated and now - _minted_at(unknown_id) > RETENTION_MS:
        detail = "This login's ID is over 15 minutes old. Log in under a new one."
        raise Refusal("gone", "identity_expired", detail)
