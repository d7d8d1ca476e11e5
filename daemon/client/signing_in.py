"""A link that signs a browser in."""

from urllib.parse import urlencode

from attrs import frozen

from daemon.client.decoding import given
from daemon.client.link import Backoff, Link
from daemon.client.transport import Request


@frozen
class _Ticket:
    ticket: str


def sign_in_link(link: Link, session_id: str | None, *, same_user: bool = False) -> str:
    """The ticket is in the fragment, which a browser sends to no server."""
    link.require("same_user_tickets" if same_user else "web")
    request = Request("POST", "/web/tickets", {"same_user": "true" if same_user else None})
    ticket = link.ask(request, _Ticket).ticket
    fragment = urlencode(given(ticket=ticket, session=session_id))
    return f"{link.resolve(Backoff(None)).url}/#{fragment}"
