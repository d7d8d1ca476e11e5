"""That a login was admitted, and how it ended. No code, token or form value is kept here."""

from typing import Literal

from attrs import field, frozen

from store import rows
from store.database import Db
from store.migrations import Schema
from store.rows import Reason

SCHEMA = Schema(
    "logins",
    [
        [
            """CREATE TABLE logins (
                id TEXT PRIMARY KEY, provider TEXT NOT NULL, fingerprint TEXT NOT NULL,
                expires_at INTEGER NOT NULL, forget_at INTEGER NOT NULL, outcome JSON TEXT
            ) WITHOUT ROWID"""
        ]
    ],
)


@frozen
class Outcome:
    state: Literal["complete", "failed", "cancelled", "expired"]
    account_id: str | None = None
    failure: Reason | None = None


@frozen
class Login:
    id: str
    provider: str
    fingerprint: str = field(repr=False)
    expires_at: int
    forget_at: int
    outcome: Outcome | None = None


def put(db: Db, *logins: Login) -> None:
    for login in logins:
        db.execute("DELETE FROM logins WHERE id = ?", [login.id])
        rows.insert(db, "logins", login)


def ended(db: Db, login_id: str, now: int) -> Login | None:
    sql = "SELECT * FROM logins WHERE id = ? AND outcome IS NOT NULL AND forget_at > ?"
    return rows.select_one(db, Login, sql, [login_id, now])


def unfinished(db: Db) -> list[Login]:
    return rows.select(db, Login, "SELECT * FROM logins WHERE outcome IS NULL")


def next_to_forget(db: Db) -> int | None:
    when: int | None = db.execute("SELECT min(forget_at) FROM logins").fetchone()[0]
    return when


def forget(db: Db, now: int) -> int | None:
    """Returns when there will be more to forget."""
    db.execute("DELETE FROM logins WHERE forget_at <= ?", [now])
    return next_to_forget(db)
