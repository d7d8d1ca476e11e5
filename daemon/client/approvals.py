"""Tool calls that wait for a person's answer."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from attrs import frozen

from daemon.client.decoding import Json, decode
from daemon.client.link import Link
from daemon.client.naming import is_whole_id, the_one
from daemon.client.paging import listing
from daemon.client.transport import Request, below

PATH = "/approvals"

Decision = Literal["approve", "deny"]


@frozen
class Approval:
    id: str
    session_id: str
    state: str
    tool: str
    arguments: Json
    workspace: str
    outside_sandbox: bool
    from_cell: bool
    expires_at: datetime
    note: str | None


@frozen
class _Row:
    id: str
    state: str
    summary: str


class Approvals:
    def __init__(self, link: Link) -> None:
        self._link = link

    def waiting(self, session_id: str | None = None) -> Iterator[Json]:
        """The oldest first, each with all its arguments, which a list may leave out."""
        for row in listing(self._link.send, PATH, session_id=session_id):
            yield row if row.get("arguments") is not None else self.read(decode(row, _Row).id)

    def read(self, approval_id: str) -> Json:
        return self._link.send(Request("GET", below(PATH, approval_id))).body

    def resolve(self, prefix: str) -> str:
        """Closed ones count too, so that what once named one call never comes to name the next."""
        if is_whole_id(prefix := prefix.lower()):
            return prefix
        rows = (decode(row, _Row) for row in listing(self._link.send, PATH, state="all"))
        found = {
            r.id: f"{r.state}: {r.summary}" for r in rows if prefix and r.id.startswith(prefix)
        }
        return the_one(found, "approval", prefix, "creche approvals")

    def answer(self, approval_id: str, decision: Decision, note: str | None = None) -> Approval:
        """Refused with 409 if it was closed in another way."""
        body = {"decision": decision} | ({"note": note} if note else {})
        request = Request("PUT", below(PATH, approval_id, "answer"), body=body)
        return self._link.ask(request, Approval)
