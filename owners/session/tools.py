"""The tool that puts a session's whole transcript, compacted or not, within its model's reach."""

import trio
from attrs import frozen

from owners.common.text import head
from owners.tools.declaration import Tool, ToolResult, argument
from store.database import Db
from store.owner import Store
from store.tables import conversation, search

NAME = "search_history"
HITS_MAX = 20
PAGE_BYTES_MAX = 8 * 1024  # small, since it is used when the window is tight
POSITION_MAX = 2**53


@frozen
class Arguments:
    query: str | None = argument("Words to find", default=None)
    position: int | None = argument(
        "Or: read from here", default=None, minimum=1, maximum=POSITION_MAX
    )
    offset: int = argument("Characters to skip there", default=0, minimum=0)


def _find(db: Db, session_id: str, query: str) -> str:
    hits = search.find(db, session_id, query, NAME, HITS_MAX)
    lines = [f"{hit.position} {hit.kind}: {' '.join(hit.excerpt.split())}" for hit in hits]
    return "\n".join(lines) or "Nothing matches. Try fewer words."


def _read(db: Db, session_id: str, position: int, offset: int) -> str:
    row = conversation.walk(db, session_id, (position, -1), backwards=False, high_water=position)
    parts = [f"[{entry.kind}]\n{entry.detail.model_text or entry.text}" for entry in row]
    if not parts:
        return f"There is no position {position}."
    text = "\n\n".join(parts)
    page = head(text[offset:], PAGE_BYTES_MAX)
    following = offset + len(page)
    return f"{page}\n[Go on with offset {following}.]" if following < len(text) else page


def history_tool(ledger: Store, session_id: str) -> Tool:
    async def handler(given: Arguments, stop: trio.Event) -> ToolResult:
        position, query = given.position, (given.query or "").strip()
        if position is not None:
            return ToolResult(
                "ok", await ledger.read(lambda db: _read(db, session_id, position, given.offset))
            )
        if query:
            return ToolResult("ok", await ledger.read(lambda db: _find(db, session_id, query)))
        return ToolResult("error", "Give a query, or a position.")

    description = "Search this whole conversation, compacted parts included, or read one position."
    return Tool(NAME, description, "search", Arguments, handler, "harmless")
