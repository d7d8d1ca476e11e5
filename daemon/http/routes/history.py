"""/sessions/{id}/history and /sessions/{id}/active-output"""

from collections.abc import Sequence

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common.refusal import invalid
from owners.common.shapes import Json, size
from owners.session.live import spool
from owners.session.live.state import Output
from owners.session.records import history
from owners.session.records.change import require_session
from owners.session.records.history import PAGE_BYTES_MAX, Page, Window
from store.database import Db

INLINE_OUTPUT_BYTES_MAX = 64 * 1024


def page_view(daemon: Daemon, session_id: str, page: Page, view: str, limit: int | None) -> Json:
    """`limit` is None for a snapshot's page, whose tokens suit a query with any limit."""
    tokens = Tokens(daemon, "history", session_id, view)
    return {
        "items": page.items,
        "older": page.older and tokens.issue([page.older, True, limit]),
        "newer": page.newer and tokens.issue([page.newer, False, limit]),
        "high_water": page.high_water,
    }


def _window(daemon: Daemon, call: Call) -> Window | None:
    limit = call["limit"]
    if len(call.given & {"before", "after", "next"}) > 1:
        raise invalid("Give at most one of before, after and next.")
    if call["before"] is not None:
        return Window.before(call["before"], limit)
    if call["after"] is not None:
        return Window.after(call["after"], limit)
    if call["next"] is None:
        return None
    tokens = Tokens(daemon, "history", call["session_id"], call["view"])
    (position, part), backwards, issued_for = tokens.redeem(call["next"])
    if issued_for not in (None, limit):
        raise invalid("This token is from a query with another limit. Repeat that one exactly.")
    return Window((position, part), backwards, limit)


async def get_history(daemon: Daemon, call: Call) -> Reply:
    session_id, view, window = call["session_id"], call["view"], _window(daemon, call)

    def read(db: Db) -> Page:
        session = require_session(db, session_id)
        newest = Window.before(session.high_water + 1, call["limit"])
        return history.read_page(
            db, session_id, window or newest, session.high_water, checkpoints=view == "checkpoints"
        )

    return Reply(page_view(daemon, session_id, await daemon.store.read(read), view, call["limit"]))


def _content_page(
    content_id: str, part: Json, next_token: str | None, image: Json | None = None
) -> Reply:
    return Reply({"entry_id": content_id, "parts": [part], "next": next_token, "image": image})


async def get_history_content(daemon: Daemon, call: Call) -> Reply:
    session_id, entry_id = call["session_id"], call["entry_id"]
    tokens = Tokens(daemon, "content", session_id, entry_id)
    field, offset = tokens.redeem(call["next"]) if call["next"] else (0, 0)
    page = await daemon.store.read(
        lambda db: history.read_content(db, session_id, entry_id, field, offset)
    )
    next_token = tokens.issue(page.following) if page.following else None
    return _content_page(entry_id, page.part, next_token, page.image)


async def active_output(daemon: Daemon, session_id: str, outputs: Sequence[Output]) -> list[Json]:
    """Each output inline while there is room, and otherwise by a reference to the spool."""
    views, room = [], INLINE_OUTPUT_BYTES_MAX
    for output in outputs:
        length, text, reference = len(output.data), None, None
        if length <= room and (encoded_size := size(output.data.decode())) <= room:
            text, room = output.data.decode(), room - encoded_size
        else:
            expires_at = await daemon.spool.keep(output.message_id, output.data)
            token = Tokens(daemon, "output", session_id, output.message_id).issue(
                [length, expires_at]
            )
            url = f"/sessions/{session_id}/active-output/{output.message_id}?snapshot={token}"
            reference = {"url": url, "field": "text", "bytes": length}
        views.append(
            {
                "message_id": output.message_id,
                "run_id": output.run_id,
                "kind": output.kind,
                "bytes": length,
                "elapsed_ms": output.elapsed_ms,
                "text": text,
                "reference": reference,
            }
        )
    return views


async def get_active_output_content(daemon: Daemon, call: Call) -> Reply:
    content_id, snapshot = call["content_id"], call["snapshot"]
    cutoff, expires_at = Tokens(daemon, "output", call["session_id"], content_id).redeem(snapshot)
    if daemon.clock() >= expires_at:
        raise spool.expired()
    pages = Tokens(daemon, "output page", snapshot)
    offset = pages.redeem(call["next"]) if call["next"] else 0
    data = await daemon.spool.read(content_id, offset, min(PAGE_BYTES_MAX, cutoff - offset))
    part, end = history.content_part("text", data, offset, cutoff)
    return _content_page(content_id, part, pages.issue(end) if end < cutoff else None)


HANDLERS: dict[str, Handler] = {
    "getHistory": get_history,
    "getHistoryContent": get_history_content,
    "getActiveOutputContent": get_active_output_content,
}
