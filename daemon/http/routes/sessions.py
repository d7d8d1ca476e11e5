"""/sessions and /sessions/{id}, with their two event streams"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import accumulate

import attrs
import orjson
import trio

from daemon.http import projections
from daemon.http.call import Call, Daemon, Reply, Stream, paging
from daemon.http.responses import refusal_for
from owners.common import pages
from owners.common.bus import Subscription
from owners.common.refusal import invalid
from owners.common.shapes import Json, size, structure
from owners.family.creation import INTENTS
from owners.family.deletion import Delete
from owners.family.handle import Query, Row
from owners.family.moves import Relocation
from owners.session import reader, views
from owners.session.reader import Watch

LISTED_IDS_MAX = 200
LISTED_REMAINDER_BYTES_MAX = 512 * 1024
WARNINGS_MAX = 20

NextBatch = Callable[[], Awaitable[bytes | None]]


def _event(kind: str, **data: object) -> bytes:
    return orjson.dumps({"type": kind, "data": data})


@contextmanager
def _session_stream(daemon: Daemon, watch: Watch) -> Iterator[NextBatch]:
    has_failed = False

    def encode(events: Sequence[bytes], more: bytes = b"") -> bytes:
        parts = watch.generation.encode(), watch.sequence, b",".join(events), more
        return b'{"generation":"%b","cursor":%d,"events":[%b]%b}' % parts

    async def next_batch() -> bytes | None:
        nonlocal has_failed
        try:
            if has_failed or (batch := await watch.next()) is None:
                return None
        except Exception as error:
            has_failed, detail = True, refusal_for(error).problem.detail
            return encode([_event("failure", code="history_unavailable", detail=detail)])
        if batch.reset is None:
            return encode(batch.events)
        snapshot = orjson.dumps(projections.full(daemon, batch.reset[1]))
        return encode([_event("reset", reason=batch.reset[0])], b',"snapshot":' + snapshot)

    with watch.attached():
        yield next_batch


@contextmanager
def _collection_stream(
    subscribe: Callable[[], AbstractContextManager[Subscription]],
) -> Iterator[NextBatch]:
    opening, has_ended = [_event("ready"), _event("reset", reason="initial")], False

    async def next_batch() -> bytes | None:
        nonlocal opening, has_ended
        if has_ended:
            return None
        events, opening = opening, []
        if not events:
            with trio.move_on_after(reader.KEEPALIVE_SECONDS):
                await subscription.wait()
            has_ended = subscription.closed
            events = [_event("overflow")] if subscription.overflowed else subscription.take()
        return b'{"events":[%b]}' % b",".join(events)

    with subscribe() as subscription:
        yield next_batch


async def create_session(daemon: Daemon, call: Call) -> Reply:
    session_id, intent = call["session_id"], structure(call.body, INTENTS[call.body["kind"]])
    view = projections.full(daemon, await daemon.family.create(session_id, intent))
    etag = view["configuration_resource"]["etag"]
    return Reply(view, headers={"Location": f"/sessions/{session_id}", "ETag": etag})


async def get_session(daemon: Daemon, call: Call) -> Reply | Stream:
    session_id = call["session_id"]
    if call.wants_stream:
        call.refuse("view", when="on an event stream")
    else:
        call.refuse("after_generation", "after_seq", when="unless you accept text/event-stream")
    if call["view"]:
        call.refuse("tail", when="with view=configuration")
    if call["after_generation"] and call["after_seq"] is None:
        raise invalid("after_generation needs after_seq.")
    if call["view"]:
        resource = projections.configuration(await daemon.reader.configuration(session_id))
        return Reply(resource["value"], headers={"ETag": resource["etag"]})
    if not call.wants_stream:
        found = await daemon.reader.find(session_id, call["tail"])
        return Reply(projections.full(daemon, found))
    cursor = (call["after_generation"], call["after_seq"]) if call["after_generation"] else None
    watch = await daemon.reader.watch(session_id, call["tail"], cursor)
    return Stream(partial(_session_stream, daemon, watch))


def _row(row: Row) -> Json:
    return projections.summary(row) | {"has_children": row.has_children}


async def list_sessions(daemon: Daemon, call: Call) -> Reply | Stream:
    query = Query(*(call[name] for name in attrs.fields_dict(Query)))
    if call.wants_stream:
        call.refuse("sort", "limit", "next", when="on an event stream")
        return Stream(partial(_collection_stream, await daemon.family.watch(query)))
    tokens, after = paging(daemon, call, "sessions")
    rows, root = await daemon.family.page(query, call["sort"], after, call["limit"] + 1)
    page = pages.page(rows, call["limit"], _row, lambda last: tokens.issue(last.place))
    return Reply(page | {"family": attrs.asdict(root)} if root else page)


def _relocation(result: Relocation) -> Json:
    return {
        "applied_count": len(result.applied),
        "deferred_count": len(result.deferred),
        "applied_ids": result.applied[:LISTED_IDS_MAX],
        "deferred_ids": result.deferred[:LISTED_IDS_MAX],
        "truncated": max(len(result.applied), len(result.deferred)) > LISTED_IDS_MAX,
        "warnings": [views.reason(warning) for warning in result.warnings[:WARNINGS_MAX]],
    }


async def patch_session(daemon: Daemon, call: Call) -> Reply:
    session_id, etag, patch, move = call["session_id"], call["If-Match"], call.body, None
    if "workspace" in patch:
        result = await daemon.family.move(
            session_id, etag, patch["family_revision"], patch["workspace"]
        )
        move = _relocation(result)
    else:
        await daemon.sessions.edit(session_id, etag, patch)
    view = projections.full(daemon, await daemon.reader.describe(session_id))
    resource = view["configuration_resource"]
    change = {"resource": resource, "session": view, "move": move}
    return Reply(change, headers={"ETag": resource["etag"]})


async def delete_session(daemon: Daemon, call: Call) -> Reply:
    seen = call["If-Match"], call["scope"] == "subtree", call["family_revision"]
    result = await daemon.family.delete(Delete(call["session_id"], *seen, call["discard"]))
    remaining = [{"id": id, "reason": views.reason(why)} for id, why in result.remaining.items()]
    sizes = accumulate(map(size, remaining[:LISTED_IDS_MAX]))
    listed = sum(size <= LISTED_REMAINDER_BYTES_MAX for size in sizes)
    return Reply(
        {
            "state": "partial" if remaining else "complete",
            "deleted_count": len(result.deleted),
            "remaining_count": len(remaining),
            "deleted_ids": result.deleted[:LISTED_IDS_MAX],
            "remaining": remaining[:listed],
            "truncated": len(result.deleted) > LISTED_IDS_MAX or listed < len(remaining),
        }
    )


async def record_visit(daemon: Daemon, call: Call) -> Reply:
    opens = await daemon.family.visit(call["session_id"], call["visit_id"])
    return Reply({"visit_id": call["visit_id"], "session_id": call["session_id"], "opens": opens})


async def put_environment(daemon: Daemon, call: Call) -> Reply:
    kept = await daemon.sessions.set_environment(call["session_id"], call.body["variables"])
    return Reply({"variable_count": kept})
