"""Tool calls that wait for a person's yes, and what became of them."""

from typing import Literal

from attrs import frozen

from store import rows
from store.database import Db
from store.migrations import Schema

SCHEMA = Schema(
    "approvals",
    [
        [
            """CREATE TABLE approvals (
                id TEXT PRIMARY KEY,
                session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
                root_id TEXT NOT NULL, state TEXT NOT NULL, requested_at INTEGER NOT NULL,
                expires_at INTEGER NOT NULL, decided_at INTEGER, note TEXT,
                workspace TEXT NOT NULL, from_cell INTEGER NOT NULL, unconfined INTEGER NOT NULL,
                tool TEXT NOT NULL, summary TEXT NOT NULL, arguments TEXT NOT NULL
            )""",
            "CREATE INDEX approvals_by_session ON approvals (session_id)",
            "CREATE INDEX approvals_by_decision ON approvals (decided_at)",
        ]
    ],
)

State = Literal["pending", "approved", "denied", "expired", "withdrawn"]


@frozen
class Approval:
    id: str
    session_id: str
    root_id: str
    requested_at: int
    expires_at: int
    workspace: str
    from_cell: bool
    unconfined: bool
    tool: str
    summary: str
    arguments: str
    """As JSON. These are what is shown, and what runs."""
    state: State = "pending"
    decided_at: int | None = None
    note: str | None = None


def add(db: Db, approval: Approval) -> None:
    rows.insert(db, "approvals", approval)


def find(db: Db, approval_id: str) -> Approval | None:
    return rows.select_one(db, Approval, "SELECT * FROM approvals WHERE id = ?", [approval_id])


def get(db: Db, approval_id: str) -> Approval:
    (approval,) = rows.select(db, Approval, "SELECT * FROM approvals WHERE id = ?", [approval_id])
    return approval


def decide(db: Db, approval_id: str, state: State, now: int, note: str | None = None) -> Approval:
    """Only the first decision counts, and one that is too late is an expiry."""
    approval = get(db, approval_id)
    if approval.state == "pending":
        state, note = (state, note) if now < approval.expires_at else ("expired", None)
        rows.update(db, "approvals", approval_id, state=state, decided_at=now, note=note)
    return get(db, approval_id)


def page(
    db: Db, *, pending: bool, session_id: str | None, root_id: str | None, after: str, limit: int
) -> list[Approval]:
    """Oldest first."""
    tests = {"id > ?": after, "session_id = ?": session_id, "root_id = ?": root_id}
    given = {test: value for test, value in tests.items() if value is not None}
    where = " AND ".join([*given, "decided_at IS NULL" if pending else "TRUE"])
    sql = f"SELECT * FROM approvals WHERE {where} ORDER BY id LIMIT ?"
    return rows.select(db, Approval, sql, [*given.values(), limit])


def forget_decided(db: Db, before: int, limit: int) -> bool:
    """True if more may remain. One that a paused turn has yet to act on stays."""
    sql = """
        DELETE FROM approvals WHERE id IN (
            SELECT id FROM approvals WHERE decided_at < ? AND NOT EXISTS (
                SELECT 1 FROM turns WHERE session_id = approvals.session_id AND state = 'running'
            ) LIMIT ?
        )
    """
    return db.execute(sql, [before, limit]).rowcount == limit
