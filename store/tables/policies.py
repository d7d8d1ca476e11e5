"""Each session's own approval policy, grants and budget, and what it has spent against that."""

from typing import Any

from attrs import Factory, field, frozen

from store import rows
from store.database import Db
from store.migrations import Schema
from store.tables.conversation import Spent

SCHEMA = Schema(
    "policies",
    [
        [
            """CREATE TABLE policies (
                id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
                revision INTEGER NOT NULL DEFAULT 0,
                approvals JSON TEXT NOT NULL DEFAULT '{}', budget JSON TEXT NOT NULL DEFAULT '{}',
                spent JSON TEXT NOT NULL DEFAULT '{}', unprompted_steps INTEGER NOT NULL DEFAULT 0
            )"""
        ],
        [
            "ALTER TABLE policies ADD COLUMN sandbox JSON TEXT NOT NULL DEFAULT '{}'",
            "ALTER TABLE policies ADD COLUMN variables JSON TEXT NOT NULL DEFAULT '{}'",
        ],
    ],
)


@frozen
class Standing:
    id: str
    revision: int = 0
    approvals: dict[str, Any] = Factory(dict)
    budget: dict[str, Any] = Factory(dict)
    sandbox: dict[str, Any] = Factory(dict)
    """These three hold only the fields that were set for this session."""
    variables: dict[str, str] = field(factory=dict, repr=False)
    """The values of those that it is granted, sealed. No client can read them back."""
    spent: Spent = Factory(Spent)
    """With all of its descendants, the deleted ones too."""
    unprompted_steps: int = 0


def lineage(db: Db, session_id: str) -> list[Standing]:
    """The root's first, and the session's own last."""
    sql = """
        WITH RECURSIVE line (member, above, depth) AS (
            SELECT id, parent_id, depth FROM sessions WHERE id = ? UNION ALL
            SELECT id, parent_id, sessions.depth FROM sessions, line WHERE id = above
        )
        SELECT member, policies.* FROM line LEFT JOIN policies ON id = member ORDER BY depth
    """
    return [
        rows.structure(dict(row), Standing) if row["id"] else Standing(row["member"])
        for row in db.execute(sql, [session_id])
    ]


def update(db: Db, session_id: str, **columns: object) -> None:
    db.execute("INSERT OR IGNORE INTO policies (id) VALUES (?)", [session_id])
    rows.update(db, "policies", session_id, **columns)


def charge(db: Db, session_id: str, cost: Spent) -> None:
    *ancestors, own = lineage(db, session_id)
    update(db, own.id, spent=own.spent + cost, unprompted_steps=own.unprompted_steps + 1)
    for ancestor in ancestors:
        update(db, ancestor.id, spent=ancestor.spent + cost)


def note_prompt(db: Db, root_id: str) -> None:
    """Someone outside the family has spoken to it."""
    db.execute(
        "UPDATE policies SET unprompted_steps = 0 "
        "WHERE unprompted_steps AND id IN (SELECT id FROM sessions WHERE root_id = ?)",
        [root_id],
    )
