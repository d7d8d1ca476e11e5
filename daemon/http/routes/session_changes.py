"""Editing, moving, visiting and deleting a session."""

from itertools import accumulate

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.routes import session_views
from owners.common.refusal import invalid
from owners.common.shapes import Json, size
from owners.family.deletion import Delete
from owners.family.owner import Relocation
from owners.session import views
from owners.session.actor.messages import Capture

LISTED_IDS_MAX = 200
LISTED_REMAINDER_BYTES_MAX = 512 * 1024
WARNINGS_MAX = 20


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
        await daemon.family.edit(session_id, etag, patch)
    view = await session_views.full(daemon, await daemon.family.ask(session_id, Capture()))
    resource = view["configuration_resource"]
    change = {"resource": resource, "session": view, "move": move}
    return Reply(change, headers={"ETag": resource["etag"]})


async def delete_session(daemon: Daemon, call: Call) -> Reply:
    subtree = call["scope"] == "subtree"
    if subtree and call["family_revision"] is None:
        raise invalid("scope=subtree needs the family_revision that you have seen.")
    request = Delete(call["session_id"], call["If-Match"], subtree, call["family_revision"])
    result = await daemon.family.mailbox.ask(request)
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
    kept = await daemon.family.set_environment(call["session_id"], call.body["variables"])
    return Reply({"variable_count": kept})


HANDLERS: dict[str, Handler] = {
    "patchSession": patch_session,
    "deleteSession": delete_session,
    "putEnvironment": put_environment,
    "recordVisit": record_visit,
}
