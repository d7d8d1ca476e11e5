"""Session IDs for the shell's Tab key, which must never start a daemon, wait or complain."""

from contextlib import suppress

from click.shell_completion import CompletionItem

from daemon.cli.screen import spelled_out
from daemon.client.decoding import decode
from daemon.client.errors import ClientError
from daemon.client.naming import LABEL_CHARS_MAX, is_whole_id
from daemon.client.shapes import SessionPage
from daemon.client.transport import Request, exchange
from daemon.home import Home

COMPLETION_SECONDS_MAX = 1.0
OFFERS_MAX = 50


def session_ids(home: Home, typed: str) -> list[CompletionItem]:
    """The latest first. Sub-agents are offered once something has been typed."""
    query = {"search": typed or None, "scope": "all" if typed else None, "limit": OFFERS_MAX}
    with suppress(ClientError, OSError, UnicodeError):
        if record := home.live_record():
            reply = exchange(record, Request("GET", "/sessions", query), COMPLETION_SECONDS_MAX)
            return [
                CompletionItem(row.id, help=spelled_out(row.name)[:LABEL_CHARS_MAX])
                for row in decode(reply.body, SessionPage).items
                if is_whole_id(row.id) and row.id.startswith(typed)
            ]
    return []
