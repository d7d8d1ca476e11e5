"""`creche export`. It holds one page of entries at a time, however long the transcript."""

import json

from daemon.cli.screen import Screen
from daemon.cli.sessions import document
from daemon.client.api import Client
from daemon.client.decoding import decode
from daemon.client.shapes import Session
from daemon.client.transcript import whole_entries

FORMAT = 1
_SESSION_FIELDS = (
    *("id", "name", "workspace", "parent_id", "root_id", "address", "created_at", "activity_at"),
    *("provider_profile", "model", "effort", "last_turn", "spent"),
)


def export(client: Client, screen: Screen, prefix: str, as_json: bool) -> None:
    read = client.session_document(client.resolve_session(prefix))
    session = decode(read, Session)
    entries = whole_entries(client, session.id, session.history.high_water, with_images=as_json)
    if as_json:
        about = json.dumps({name: read.get(name) for name in _SESSION_FIELDS})
        screen.result(f'{{"format": {FORMAT}, "session": {about}, "entries": [')
    else:
        screen.result(document.opening(session))
    for index, entry in enumerate(entries):
        if screen.is_unread:
            return
        comma = "," if index else " "
        screen.result(comma + json.dumps(entry) if as_json else "\n" + document.section(entry))
    if as_json:
        screen.result("]}")
