"""A workspace's work items."""

from pathlib import Path

from attrs import frozen

from daemon.cli.opening import workspace_of
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json, decode, given
from daemon.client.paging import listing
from daemon.client.resources import Resource, Valued, post
from daemon.client.transport import Request, below

ITEMS = "/extensions/work/items"

_FINISHED = ("done", "cancelled")


@frozen
class _Item:
    id: str
    title: str
    notes: str
    status: str
    parent_id: str | None
    session_id: str | None

    def lines(self) -> list[str]:
        details = [
            *([f"part of {self.parent_id}"] if self.parent_id else []),
            *([f"assigned to {self.session_id}"] if self.session_id else []),
            *self.notes.splitlines(),
        ]
        return [f"{self.id:>4}  {self.status:<9}  {self.title}", *(f"{'':19}{d}" for d in details)]


class Items:
    def __init__(self, client: Client, screen: Screen, folder: Path | None) -> None:
        self._client, self._screen, self._workspace = client, screen, workspace_of(folder)

    def show(self, with_finished: bool, as_json: bool) -> None:
        rows = listing(self._client.link.send, ITEMS, workspace=self._workspace)
        every = [decode(row, Valued).value for row in rows]
        shown = [v for v in every if with_finished or decode(v, _Item).status not in _FINISHED]
        if as_json:
            self._screen.json({"items": shown})
            return
        for value in shown:
            self._report(value)
        if not every:
            self._screen.note(f"{self._workspace} has no work items. `creche work add` adds one.")
        elif hidden := len(every) - len(shown):
            self._screen.note(f"--all shows {hidden:,} more, finished.")

    def add(self, fields: Json, session: str | None, as_json: bool) -> None:
        body = given(**fields) | self._assignment(session)
        request = Request("POST", ITEMS, {"workspace": self._workspace}, body)
        change = post(self._client.link, request, "Look with `creche work list`.")
        (self._screen.json if as_json else self._report)(change.resource.value)

    def edit(self, item_id: str, fields: Json, session: str | None = None) -> None:
        patch = given(**fields) | self._assignment(session)
        self._report(self._item(item_id).edit(lambda _: patch))

    def remove(self, item_id: str) -> None:
        item = decode(self._item(item_id).delete(), _Item)
        self._screen.report(f"Removed {item.id}: {item.title}")

    def _item(self, item_id: str) -> Resource:
        path = below(ITEMS, item_id.removeprefix("#"))
        return Resource(self._client.link, path, {"workspace": self._workspace})

    def _assignment(self, session: str | None) -> Json:
        if session is None:
            return {}
        if session == "none":
            return {"session_id": None, "run_id": None}
        session_id = self._client.resolve_session(session)
        return {"session_id": session_id, "run_id": None, "notify_session_id": session_id}

    def _report(self, value: Json) -> None:
        self._screen.report(*decode(value, _Item).lines())
