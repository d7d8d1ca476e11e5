"""/sessions and /sessions/{id}"""

from collections.abc import Collection
from functools import partial

import attrs

from daemon.http.call import Call, Daemon, Handler, Reply, Stream
from daemon.http.routes import session_views
from daemon.http.routes.watches import SessionWatch, watch_collection
from daemon.http.tokens import Tokens
from owners.common import pages
from owners.common.refusal import invalid
from owners.common.shapes import Json, structure
from owners.family import creation
from owners.family.creation import INTENTS, Order
from owners.session.actor.messages import Capture
from owners.session.records.change import require_session
from store.database import Db
from store.tables import families, listing
from store.tables.conversation import Session
from store.tables.listing import SessionFilter


async def create_session(daemon: Daemon, call: Call) -> Reply:
    session_id, intent = call["session_id"], structure(call.body, INTENTS[call.body["kind"]])
    decided = await daemon.family.create(Order(session_id, intent))
    if decided.problem or decided.deleted_at:
        raise creation.refusal_of(decided)
    view = await session_views.full(daemon, await daemon.family.ask(session_id, Capture()))
    etag = view["configuration_resource"]["etag"]
    return Reply(view, 201, {"Location": f"/sessions/{session_id}", "ETag": etag})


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

    def read(db: Db) -> Json:
        session = creation.find(db, session_id, daemon.clock())
        return session_views.configuration(session, families.revision(db, session.root_id))

    resource = await daemon.store.read(read)
    if call["view"]:
        return Reply(resource["value"], headers={"ETag": resource["etag"]})
    snapshot = await daemon.family.ask(session_id, Capture())
    if not call.wants_stream:
        return Reply(await session_views.full(daemon, snapshot, call["tail"]))
    cursor = (call["after_generation"], call["after_seq"]) if call["after_generation"] else None
    return Stream(SessionWatch(daemon, snapshot, call["tail"], cursor).subscribe)


def _filter(db: Db, call: Call, overdue: Collection[str]) -> tuple[SessionFilter, Json]:
    """Also what a page says of the family, if the query names one."""
    wanted = SessionFilter(
        call["workspace"],
        call["parent_id"],
        archived=call["archived"],
        search=call["search"],
        needs_reload=call["needs_reload"],
        overdue=overdue,
    )
    if (member_id := call["parent_id"] or call["family_id"]) is None:
        return attrs.evolve(wanted, depth=None if call["scope"] == "all" else 0), {}
    if call["scope"] == "roots" or (call["parent_id"] and call["family_id"]):
        raise invalid("Give only one of parent_id, family_id and scope=roots.")
    root_id = require_session(db, member_id).root_id
    family = {"root_id": root_id, "revision": str(families.revision(db, root_id))}
    return attrs.evolve(wanted, root_id=root_id), {"family": family}


async def list_sessions(daemon: Daemon, call: Call) -> Reply | Stream:
    composer = daemon.runtime.composer
    if call["needs_reload"] is not None:
        await composer.find_overdue()
    if call.wants_stream:
        call.refuse("sort", "limit", "next", when="on an event stream")
        wanted, _ = await daemon.store.read(lambda db: _filter(db, call, composer.overdue))
        return Stream(partial(watch_collection, daemon, wanted))
    tokens, limit = Tokens(daemon, "sessions", {**call.parameters, "next": None}), call["limit"]
    after = tokens.redeem(call["next"]) if call["next"] else None
    overdue = frozenset(composer.overdue)

    def read(db: Db) -> tuple[list[Session], set[str], set[str], Json]:
        wanted, about_family = _filter(db, call, overdue)
        found = listing.page(db, wanted, call["sort"], after, limit + 1)
        ids = [row.id for row in found]
        return found, listing.outstanding(db, ids), listing.parents(db, ids), about_family

    def view(row: Session) -> Json:
        summary = session_views.summary(row, daemon.family.summary(row), row.id in outstanding)
        return summary | {"has_children": row.id in parents}

    found, outstanding, parents, about_family = await daemon.store.read(read)
    page = pages.page(
        found, limit, view, lambda row: tokens.issue(listing.place(row, call["sort"]))
    )
    return Reply(page | about_family)


HANDLERS: dict[str, Handler] = {
    "createSession": create_session,
    "getSession": get_session,
    "listSessions": list_sessions,
}
