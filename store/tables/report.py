"""Figures that span the whole store: what takes its space, and which workspaces it knows."""

import os
from collections.abc import Sequence

from attrs import frozen

from store import rows
from store.database import Db

# Materialized, so that the page and the totals share one pass. The outer join keeps the totals
# when the page is empty.
_SESSION_SIZES = """
    WITH sizes AS MATERIALIZED (
        SELECT id, (
            SELECT coalesce(sum(size + length(CAST(detail AS BLOB))), 0)
            FROM entries WHERE session_id = sessions.id
        ) + (
            SELECT coalesce(sum(length(CAST(text AS BLOB))), 0)
            FROM pending WHERE session_id = sessions.id
        ) AS size FROM sessions
    )
    SELECT totals.*, id, size, coalesce(name, automatic_name) AS title, workspace,
        created_at, activity_at
    FROM (SELECT count(*) AS total_count, coalesce(sum(size), 0) AS total_size FROM sizes) AS totals
    LEFT JOIN (
        SELECT * FROM sizes WHERE ? IS NULL OR (size, id) < (?, ?)
        ORDER BY size DESC, id DESC LIMIT ?
    ) ON true
    LEFT JOIN sessions USING (id)
    ORDER BY size DESC, id DESC
"""


@frozen
class DatabaseSize:
    main_file_bytes: int
    wal_bytes: int
    page_size_bytes: int
    page_count: int
    free_page_count: int
    used_bytes: int


@frozen
class SessionSize:
    id: str
    title: str
    workspace: str
    created_at: int
    activity_at: int
    size: int


@frozen
class Tally:
    count: int
    bytes: int


@frozen
class RecentWorkspace:
    location: str
    use_count: int
    activity_at: int
    first_id: str
    """Of its sessions. It breaks ties, since a location can be too long for a page token."""


def _file_bytes(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def database_size(db: Db) -> DatabaseSize:
    path, page_size, pages, free = db.execute(
        "SELECT file, page_size, page_count, freelist_count FROM pragma_database_list, "
        "pragma_page_size, pragma_page_count, pragma_freelist_count WHERE name = 'main'"
    ).fetchone()
    used = (pages - free) * page_size
    return DatabaseSize(_file_bytes(path), _file_bytes(f"{path}-wal"), page_size, pages, free, used)


def session_sizes(
    db: Db, after: Sequence[object] | None, limit: int
) -> tuple[list[SessionSize], Tally]:
    """A page, largest first, and the tally of all. `after` is the last `(size, id)` seen."""
    size, last_id = after or (None, None)
    found = db.execute(_SESSION_SIZES, [last_id, size, last_id, limit]).fetchall()
    page = [rows.structure(dict(row), SessionSize) for row in found if row["id"] is not None]
    return page, Tally(found[0]["total_count"], found[0]["total_size"])


def image_tally(db: Db) -> Tally:
    count, size = db.execute("SELECT count(*), total(size) FROM images").fetchone()
    return Tally(count, int(size))


def workspaces(db: Db) -> list[str]:
    return [row[0] for row in db.execute("SELECT DISTINCT workspace FROM sessions")]


def recent_workspaces(db: Db, after: Sequence[object] | None, limit: int) -> list[RecentWorkspace]:
    """Latest activity first. `after` is the last `(activity_at, first_id)` seen."""
    activity_at, last_id = after or (None, None)
    return rows.select(
        db,
        RecentWorkspace,
        "SELECT * FROM (SELECT workspace AS location, count(*) AS use_count, "
        "max(activity_at) AS activity_at, min(id) AS first_id FROM sessions GROUP BY workspace) "
        "WHERE ? IS NULL OR (activity_at, first_id) < (?, ?) "
        "ORDER BY activity_at DESC, first_id DESC LIMIT ?",
        [last_id, activity_at, last_id, limit],
    )
