"""The environment variables that a client gave for a session's tools."""

from collections.abc import Mapping

import orjson

from store.database import Db
from store.migrations import Schema

SCHEMA = Schema(
    "environments",
    [
        [
            """CREATE TABLE environments (
                session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
                variables JSON TEXT NOT NULL
            )"""
        ]
    ],
)


def replace(db: Db, session_id: str, variables: Mapping[str, str]) -> None:
    encoded = orjson.dumps(variables).decode()
    db.execute("REPLACE INTO environments VALUES (?, ?)", [session_id, encoded])


def inherit(db: Db, session_id: str, ancestor_id: str) -> None:
    sql = "INSERT INTO environments SELECT ?, variables FROM environments WHERE session_id = ?"
    db.execute(sql, [session_id, ancestor_id])


def find(db: Db, session_id: str) -> dict[str, str] | None:
    sql = "SELECT variables FROM environments WHERE session_id = ?"
    return next((row["variables"] for row in db.execute(sql, [session_id])), None)
