"""What the chat reads of the API, beyond what every client does."""

from attrs import frozen

from daemon.client.api import Client, session_path
from daemon.client.decoding import Json, decode
from daemon.client.errors import ClientError
from daemon.client.paging import PAGE_ITEMS_MAX
from daemon.client.shapes import Preview, Reason, Spending, Turn
from daemon.client.transport import Request


@frozen
class Queued:
    id: str
    preview: Preview
    blocking_reason: Reason | None


@frozen
class Fill:
    prompt_tokens: int | None
    completion_tokens: int | None
    context_window_tokens: int | None


@frozen
class Facts:
    """What the footer and the queue show of a session, and no event says in full."""

    workspace: str
    model: str | None
    usage: Fill
    pending_inputs: list[Queued]
    spent: Spending | None = None
    last_turn: Turn | None = None


def facts(client: Client, session_id: str) -> Facts:
    return decode(client.session_document(session_id), Facts)


@frozen
class Section:
    label: str
    item_count: int
    utf8_bytes: int


@frozen
class Estimate:
    estimated_input_tokens: int | None
    provider_input_tokens: int | None


@frozen
class Context:
    state: str
    context_window_tokens: int | None
    compaction: Estimate
    sections: list[Section]


def context(client: Client, session_id: str) -> Context:
    return client.link.ask(Request("GET", session_path(session_id, "context")), Context)


@frozen
class Skill:
    id: str
    title: str
    description: str
    effective_enabled: bool


@frozen
class _Discovery:
    revision: str
    candidates: list[Skill]
    next: str | None


@frozen
class _Catalog:
    discovery: _Discovery | None
    discovery_failure: Reason | None


def skills(client: Client, session_id: str) -> tuple[list[Skill], str]:
    """With the catalog's revision."""
    query: Json = {"kind": "skills", "limit": PAGE_ITEMS_MAX}
    found: list[Skill] = []
    while True:
        request = Request("GET", session_path(session_id, "catalog"), query)
        catalog = client.link.ask(request, _Catalog)
        if (page := catalog.discovery) is None:
            why = catalog.discovery_failure
            raise ClientError(f"The skills could not be read. {why.detail if why else ''}")
        found += page.candidates
        if page.next is None:
            return found, page.revision
        query = query | {"next": page.next}


@frozen
class Compaction:
    state: str
    failure: Reason | None
