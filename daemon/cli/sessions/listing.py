"""`creche sessions`"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path

from attrs import frozen

from daemon.cli.prompt import mend
from daemon.cli.screen import Screen
from daemon.cli.wording import age, folder_name, unique_chars
from daemon.client.api import Client
from daemon.client.decoding import Json, decode
from daemon.client.errors import unless_gone
from daemon.client.paging import PAGE_ITEMS_MAX, listing
from daemon.client.shapes import Status

FOLDER_CHARS_MAX = 28


@frozen
class Row:
    id: str
    name: str
    workspace: str
    parent_id: str | None
    activity_at: datetime | None
    closed: bool
    status: Status
    outstanding: bool = False

    @property
    def state(self) -> str:
        if self.status.blocking_reason:
            return "asking" if self.status.question else "blocked"
        if self.status.run_id:
            return "working"
        return "waiting" if self.outstanding else "closed" if self.closed else "idle"


def _tree(
    row: Row, children: Mapping[str | None, list[Row]], branch: str = "", trunk: str = ""
) -> Iterator[tuple[Row, str]]:
    """Each row below its parent, with the lines that lead to it."""
    yield row, branch
    below = children.get(row.id, [])
    for child in below:
        own, onward = ("└─ ", "   ") if child is below[-1] else ("├─ ", "│  ")
        yield from _tree(child, children, trunk + own, trunk + onward)


def arranged(rows: list[Row]) -> list[tuple[Row, str]]:
    """Roots stay in their order, and children come oldest first."""
    children: dict[str | None, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.id):
        children.setdefault(row.parent_id, []).append(row)
    return [line for row in rows if row.parent_id is None for line in _tree(row, children)]


def _states(lines: list[tuple[Row, str]]) -> dict[str, str]:
    """An idle session waits while any below it has work, for their results will wake it."""
    states, awaiting = {}, set[str | None]()
    for row, _ in reversed(lines):
        states[row.id] = "waiting" if row.state == "idle" and row.id in awaiting else row.state
        if states[row.id] not in ("idle", "closed"):
            awaiting.add(row.parent_id)
    return states


def _folder(row: Row, branch: str, rows: Mapping[str, Row]) -> str:
    if branch and rows[row.parent_id or ""].workspace == row.workspace:
        return ""
    name = folder_name(row.workspace)
    return name if len(name) <= FOLDER_CHARS_MAX else "…" + name[1 - FOLDER_CHARS_MAX :]


@frozen
class Listing:
    member: str | None
    folder: Path | None
    count: int | None
    """None for all, the archived too."""
    as_json: bool

    def show(self, client: Client, screen: Screen) -> None:
        # Looking at nothing is no reason to make a home and start a daemon.
        is_new = self.member is None and not client.link.home.root.exists()
        found, has_more = ([], False) if is_new else self._read(client)
        decoded = [decode(document, Row) for document in found]
        rows = {row.id: row for row in decoded}
        documents = dict(zip((row.id for row in decoded), found, strict=True))
        lines = arranged(list(rows.values()))
        if self.as_json:
            screen.json({"sessions": [documents[row.id] for row, _ in lines], "more": has_more})
        elif not lines:
            where = f" in {self.folder}" if self.folder else ""
            screen.note(f"There are no sessions{where}. `creche` or `creche run` begins one.")
        else:
            chars, states = unique_chars(rows), _states(lines)
            cells = (
                (
                    row.id[:chars],
                    states[row.id],
                    age(row.activity_at),
                    _folder(row, branch, rows),
                    branch + (row.name or "(empty)"),
                )
                for row, branch in lines
            )
            screen.table(("ID", "STATE", "ACTIVE", "FOLDER", "NAME"), *cells, is_fitted=True)
            if has_more:
                screen.note("There are older ones: -n N, or --all.")

    def _read(self, client: Client) -> tuple[list[Json], bool]:
        send = client.link.send
        if self.member is not None:
            family_id = client.resolve_session(self.member)
            return list(listing(send, "/sessions", family_id=family_id)), False
        wanted = self.count and self.count + 1
        latest = listing(
            send,
            "/sessions",
            workspace=self.folder and mend(str(self.folder)),
            archived="false" if self.count else None,
            limit=min(wanted or PAGE_ITEMS_MAX, PAGE_ITEMS_MAX),
        )
        roots = list(islice(latest, wanted))
        found = roots[: self.count]
        for root in roots[: self.count]:
            with unless_gone():
                if root.get("has_children", True):
                    found += listing(send, "/sessions", family_id=root["id"])
        return found, len(roots) == wanted
