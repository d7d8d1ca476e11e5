"""A link that signs a browser in."""

from urllib.parse import urlencode

from attrs import frozen

from daemon.client.decoding import given
from daemon.client.link import Backoff, Link
from daemon.client.transport import Request


@frozen
class _Ticket:
    ticket: str


def sign_in_link(link: Link, session_id: str | None) -> str:
    """The ticket is in the fragment, which a browser sends to no server."""
    link.require("web")
    ticket = link.ask(Request("POST", "/web/tickets"), _Ticket).ticket
    fragment = urlencode(given(ticket=ticket, session=session_id))
    return f"{link.resolve(Backoff(None)).url}/#{fragment}"
