"""The tables of hooks, deliveries and permissions. All of them go with their session."""

import secrets
from collections.abc import Sequence

from attrs import field, frozen

from owners.family.extensions import Host
from store import rows
from store.database import Db
from store.migrations import Schema
from store.rows import Reason

NAME = "webhooks"

_SESSION = "session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE"
SCHEMA = Schema(
    NAME,
    [
        [
            f"""CREATE TABLE webhooks (
                id TEXT PRIMARY KEY, {_SESSION}, name TEXT NOT NULL, enabled INTEGER NOT NULL,
                signature_header TEXT NOT NULL, signature_prefix TEXT NOT NULL,
                revision INTEGER NOT NULL, sealed_secret BLOB NOT NULL,
                UNIQUE (session_id, name)
            )""",
            # A delivery outlives its hook. Its payload comes last, so that a list never reads it.
            f"""CREATE TABLE webhook_deliveries (
                number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, {_SESSION},
                hook_id TEXT NOT NULL, hook_name TEXT NOT NULL, event_id TEXT, event_type TEXT,
                is_ping INTEGER NOT NULL, received_at INTEGER NOT NULL, delivered_at INTEGER,
                digest BLOB NOT NULL, payload BLOB NOT NULL,
                UNIQUE (hook_id, event_id)
            )""",
            "CREATE INDEX webhook_deliveries_by_hook ON webhook_deliveries (hook_id)",
            "CREATE INDEX webhook_deliveries_by_session ON webhook_deliveries (session_id)",
            f"""CREATE TABLE webhook_permissions (
                {_SESSION} PRIMARY KEY, agent_manage INTEGER NOT NULL, revision INTEGER NOT NULL
            )""",
        ],
        ["ALTER TABLE webhooks ADD signature_scheme TEXT NOT NULL DEFAULT 'hmac-sha256'"],
    ],
)

# Closing a session discards its letters, so what had not been delivered by then never will be.
_DELIVERIES = "webhook_deliveries AS d JOIN sessions ON sessions.id = d.session_id"
_IS_PENDING = "(delivered_at IS NULL AND NOT is_ping AND NOT closed)"
_IS_IN_STATE = {"pending": _IS_PENDING, "delivered": "delivered_at NOT NULL", "all": "1"}
_SELECT_DELIVERY = f"""
    SELECT number, d.id, session_id, hook_id, hook_name, event_id, event_type, is_ping,
        received_at, delivered_at, digest, {_IS_PENDING} AS is_pending
    FROM {_DELIVERIES}"""


@frozen
class Hook:
    id: str
    session_id: str
    name: str
    sealed_secret: bytes = field(repr=False)
    enabled: bool = True
    signature_scheme: str = "hmac-sha256"
    signature_header: str = "X-Albedo-Signature"
    signature_prefix: str = "sha256="
    revision: int = 1


@frozen
class Arrival:
    """What is known of a delivery when it comes in. Its letter has the same ID."""

    id: str
    session_id: str
    hook_id: str
    hook_name: str
    event_id: str | None
    event_type: str | None
    is_ping: bool
    received_at: int
    digest: bytes


@frozen
class Delivery(Arrival):
    number: int
    delivered_at: int | None
    is_pending: bool


@frozen
class Permission:
    session_id: str
    agent_manage: bool = False
    revision: int = 0


def find_hook(db: Db, hook_id: str) -> Hook | None:
    return rows.select_one(db, Hook, "SELECT * FROM webhooks WHERE id = ?", [hook_id])


def hooks(db: Db, session_id: str | None, after_id: str = "", limit: int = -1) -> list[Hook]:
    scope = "session_id = :session AND" if session_id else ""
    sql = f"SELECT * FROM webhooks WHERE {scope} id > :after ORDER BY id LIMIT :limit"
    return rows.select(db, Hook, sql, {"session": session_id, "after": after_id, "limit": limit})


def save_hook(db: Db, hook: Hook) -> None:
    remove_hook(db, hook.id)
    rows.insert(db, "webhooks", hook)


def remove_hook(db: Db, hook_id: str) -> None:
    db.execute("DELETE FROM webhooks WHERE id = ?", [hook_id])


def permission(db: Db, session_id: str) -> Permission:
    sql = "SELECT * FROM webhook_permissions WHERE session_id = ?"
    return rows.select_one(db, Permission, sql, [session_id]) or Permission(session_id)


def save_permission(db: Db, permission: Permission) -> None:
    db.execute("DELETE FROM webhook_permissions WHERE session_id = ?", [permission.session_id])
    rows.insert(db, "webhook_permissions", permission)


def add_delivery(db: Db, arrival: Arrival, payload: bytes) -> None:
    rows.insert(db, "webhook_deliveries", arrival, payload=payload)


def mark_delivered(db: Db, delivery_id: str, now: int) -> None:
    rows.update(db, "webhook_deliveries", delivery_id, delivered_at=now)


def find_delivery(db: Db, delivery_id: str) -> Delivery | None:
    return rows.select_one(db, Delivery, f"{_SELECT_DELIVERY} WHERE d.id = ?", [delivery_id])


def find_event(db: Db, hook_id: str, event_id: str) -> Delivery | None:
    sql = f"{_SELECT_DELIVERY} WHERE hook_id = ? AND event_id = ?"
    return rows.select_one(db, Delivery, sql, [hook_id, event_id])


def payload(db: Db, delivery_id: str) -> bytes:
    sql = "SELECT payload FROM webhook_deliveries WHERE id = ?"
    return bytes(db.execute(sql, [delivery_id]).fetchone()[0])


def deliveries(db: Db, hook_id: str, state: str, before: int | None, limit: int) -> list[Delivery]:
    """Newest first."""
    sql = f"""{_SELECT_DELIVERY}
        WHERE hook_id = :hook AND {_IS_IN_STATE[state]} AND (:before IS NULL OR number < :before)
        ORDER BY number DESC LIMIT :limit"""
    return rows.select(db, Delivery, sql, {"hook": hook_id, "before": before, "limit": limit})


def pending_count(db: Db, hook_id: str) -> int:
    sql = f"SELECT count(*) FROM {_DELIVERIES} WHERE hook_id = ? AND {_IS_PENDING}"
    return int(db.execute(sql, [hook_id]).fetchone()[0])


def settled_before(db: Db, time: int, limit: int) -> list[int]:
    sql = f"""SELECT number FROM {_DELIVERIES}
        WHERE NOT {_IS_PENDING} AND coalesce(delivered_at, received_at) < ? LIMIT ?"""
    return [row["number"] for row in db.execute(sql, [time, limit])]


def settled_beyond(db: Db, session_id: str, newest: int) -> list[int]:
    sql = f"""SELECT number FROM {_DELIVERIES}
        WHERE session_id = ? AND NOT {_IS_PENDING} ORDER BY number DESC LIMIT -1 OFFSET ?"""
    return [row["number"] for row in db.execute(sql, [session_id, newest])]


def remove_deliveries(db: Db, numbers: Sequence[int]) -> None:
    db.executemany("DELETE FROM webhook_deliveries WHERE number = ?", [[n] for n in numbers])


# Keeping a hook's secret unreadable to whoever has the database but not the home's key.
#
# Call these in the store's threads: the first call imports the cipher.


KEY_PURPOSE = "webhook secrets"
NONCE_BYTES = 12

UNREADABLE = Reason(
    "secret_unreadable",
    "The daemon's key has changed since this hook's secret was saved. Rotate the secret.",
)


def seal(host: Host, hook_id: str, secret: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = secrets.token_bytes(NONCE_BYTES)
    return nonce + AESGCM(host.key(KEY_PURPOSE)).encrypt(nonce, secret.encode(), hook_id.encode())


def unseal(host: Host, hook: Hook) -> str | None:
    """None, if it was sealed under another key."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, sealed = hook.sealed_secret[:NONCE_BYTES], hook.sealed_secret[NONCE_BYTES:]
    try:
        return AESGCM(host.key(KEY_PURPOSE)).decrypt(nonce, sealed, hook.id.encode()).decode()
    except InvalidTag:
        return None
