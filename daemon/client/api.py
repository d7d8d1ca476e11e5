"""The daemon's operations."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal

import uuid_utils
from attrs import frozen

from daemon.client.decoding import Json, decode
from daemon.client.entries import ContentPage, Entry, join
from daemon.client.errors import ClientError, ProtocolError, Refused
from daemon.client.link import Link
from daemon.client.naming import NAMED_MATCHES_MAX, is_whole_id, the_one
from daemon.client.paging import PAGE_ITEMS_MAX, listing, pages
from daemon.client.shapes import (
    Application,
    Cancellation,
    Input,
    Providers,
    Reload,
    Session,
    SessionChange,
    SessionPage,
    Summary,
)
from daemon.client.transport import Request, below

ID_CHARS_MAX = 36
GLANCE_SECONDS_MAX = 3.0
DELETE_SECONDS_MAX = 60.0
PROBE_SECONDS_MAX = 300.0
"""The longest that a definition can give its MCP server to start."""


def new_id() -> str:
    return str(uuid_utils.uuid7())


def session_path(*segments: str) -> str:
    return below("/sessions", *segments)


@frozen
class _HistoryPage:
    items: list[Json]
    older: str | None
    newer: str | None


class Client:
    def __init__(self, link: Link) -> None:
        self.link = link

    # Settings

    def settings(self, group: str) -> tuple[Json, str]:
        return self.link.read_with_etag("/settings", {"group": group})

    def providers(self) -> tuple[Providers, str]:
        group, etag = self.settings("providers")
        return decode(group, Providers), etag

    def patch_settings(self, group: str, patch: Json, etag: str) -> Application:
        seconds = PROBE_SECONDS_MAX if group == "mcp" else 0
        request = Request(
            "PATCH", "/settings", {"group": group}, patch, {"If-Match": etag}, seconds
        )
        return decode(self.link.send(request).body.get("application"), Application)

    def models(self, profile: str, model: str | None = None) -> list[Json]:
        return list(listing(self.link.send, "/models", provider_profile=profile, model=model))

    # Sessions

    def create_session(self, session_id: str, workspace: str, model: str | None = None) -> Session:
        intent = {"kind": "new", "workspace": workspace, "model": model}
        intent |= dict.fromkeys(("name", "provider_profile", "effort"))
        return self._create(session_id, intent)

    def fork_session(
        self, session_id: str, source_id: str, checkpoint_id: str, name: str | None = None
    ) -> Session:
        intent = {"source_session_id": source_id, "checkpoint_id": checkpoint_id, "name": name}
        return self._create(session_id, {"kind": "fork", **intent})

    def _create(self, session_id: str, intent: Json) -> Session:
        request = Request("PUT", session_path(session_id), {}, intent, {"If-None-Match": "*"})
        try:
            return self.link.ask(request, Session)
        except Refused as refusal:
            if refusal.status != 412:
                raise
        # The ID is taken: by an earlier try whose reply was lost, if the intent is ours.
        session = self.session(session_id)
        if session.creation is None or not intent.items() <= session.creation.submitted.items():
            raise ClientError(f"The ID {session_id} belongs to a different session. Try again.")
        return session

    def session(self, session_id: str, tail: int = 0) -> Session:
        return decode(self.session_document(session_id, tail), Session)

    def session_document(self, session_id: str, tail: int = 0) -> Json:
        return self.link.send(Request("GET", session_path(session_id), {"tail": tail})).body

    def glance(self, session_id: str) -> Session | None:
        """The session, if it can be had at the first try."""
        request = Request("GET", session_path(session_id), {"tail": 0})
        try:
            return decode(self.link.try_once(request, GLANCE_SECONDS_MAX).body, Session)
        except ClientError:
            return None

    def sessions(self, **query: object) -> Iterator[Summary]:
        """By default roots, the latest first. One that is active meanwhile is still given once."""
        seen = set()
        for document in listing(self.link.send, "/sessions", **query):
            if (row := decode(document, Summary)).id not in seen:
                seen.add(row.id)
                yield row

    def recent_sessions(self, workspace: str | None, count: int) -> list[Summary]:
        rows = self.sessions(workspace=workspace, archived="false", limit=count)
        return list(islice(rows, count))

    def family_pages(self, member_id: str) -> list[SessionPage]:
        found = pages(self.link.send, "/sessions", family_id=member_id, limit=PAGE_ITEMS_MAX)
        return [decode(page, SessionPage) for page in found]

    def reload(self, session_id: str) -> Reload:
        """Refused with 409 unless the session is idle."""
        path, body = session_path(session_id, "reload"), {"target": "session"}
        reply = self.link.send(Request("POST", path, body=body, work_seconds_max=PROBE_SECONDS_MAX))
        return decode(reply.body.get("session"), Reload)

    def resolve_session(self, prefix: str) -> str:
        """A full ID stands for itself. A prefix must begin one root's, or else one sub-agent's."""
        if is_whole_id(prefix := prefix.lower()):
            return prefix

        def matches(scope: str | None) -> dict[str, str]:
            rows = (
                self.sessions(search=prefix, scope=scope) if 0 < len(prefix) <= ID_CHARS_MAX else ()
            )
            by_id = (row for row in rows if row.id.startswith(prefix))  # names are searched too
            return {row.id: row.name for row in islice(by_id, NAMED_MATCHES_MAX)}

        return the_one(matches(None) or matches("all"), "session", prefix, "creche sessions")

    def record_visit(self, session_id: str) -> None:
        self.link.send(Request("PUT", session_path(session_id, "visits", new_id()), body={}))

    def set_environment(self, session_id: str, variables: Mapping[str, str]) -> None:
        path = session_path(session_id, "environment")
        self.link.send(Request("PUT", path, body={"variables": dict(variables)}))

    def change_session(self, seen: Session, patch: Json) -> SessionChange:
        """Refused with 412 if its configuration or family has changed since it was seen."""
        query, headers = {"view": "configuration"}, {"If-Match": seen.configuration_resource.etag}
        request = Request("PATCH", session_path(seen.id), query, patch, headers)
        return self.link.ask(request, SessionChange)

    def delete_session(self, seen: Session) -> None:
        """Refused with 412 if its configuration has changed since it was seen."""
        query, headers = {"view": "configuration"}, {"If-Match": seen.configuration_resource.etag}
        self.link.send(Request("DELETE", session_path(seen.id), query, None, headers))

    def delete_subtree(self, seen: Session) -> Json:
        """Interrupts whatever works in it. The answer's `state` may be `partial`."""
        query = {"view": "configuration", "scope": "subtree"}
        query["family_revision"] = seen.family_revision
        headers = {"If-Match": seen.configuration_resource.etag}
        request = Request("DELETE", session_path(seen.id), query, None, headers, DELETE_SECONDS_MAX)
        return self.link.send(request).body

    # Inputs

    def send_input(self, session_id: str, input_id: str, body: Json) -> Input:
        path = session_path(session_id, "inputs", input_id)
        return self.link.ask(Request("PUT", path, body=body), Input)

    def input(self, session_id: str, input_id: str) -> Input:
        return self.link.ask(Request("GET", session_path(session_id, "inputs", input_id)), Input)

    def cancel_input(self, session_id: str, input_id: str) -> Cancellation:
        path = session_path(session_id, "inputs", input_id, "cancel")
        return self.link.ask(Request("POST", path, body={}), Cancellation)

    def interrupt(self, session_id: str, run_id: str | None, through_input_order: int = 0) -> Json:
        """Stop that run and no later one, and withdraw the waiting inputs up to that order."""
        body = {"run_id": run_id, "through_input_order": through_input_order}
        return self.link.send(
            Request("POST", session_path(session_id, "interrupt"), body=body)
        ).body

    # History

    def history(
        self, session_id: str, side: Literal["before", "after"], position: int
    ) -> Iterator[Json]:
        """The entries on that side of the position, the nearest first."""
        path, query = session_path(session_id, "history"), dict[str, object]({side: position})
        while True:
            request = Request("GET", path, query | {"limit": PAGE_ITEMS_MAX})
            page = self.link.ask(request, _HistoryPage)
            yield from page.items if side == "after" else reversed(page.items)
            if (token := page.newer if side == "after" else page.older) is None:
                return
            query = {"next": token}

    def whole(self, session_id: str, entry: Entry) -> Entry:
        if entry.content_complete:
            return entry
        return entry.completed_by(self.content(session_path(session_id, "history", entry.id)))

    def content(self, url: str) -> dict[str, bytes]:
        """Every field behind a reference."""
        if not re.fullmatch(r"/(?!/)[!-~]*", url):
            raise ProtocolError("a reference points away from the daemon")
        return join(decode(page, ContentPage) for page in pages(self.link.send, url))
