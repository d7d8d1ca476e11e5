"""Moving sessions to another workspace: the intent is stored at once, and each actor follows."""

from collections.abc import Collection, Sequence

import trio
from attrs import frozen

from owners.common.mailbox import Message, NotDelivered
from owners.common.refusal import REFUSALS
from owners.family.registry import Registry
from owners.session.handle import ActorHandle
from owners.session.records.configuration import complete_move, require_current, require_family
from store.crash import Boundary
from store.database import Db
from store.rows import Reason
from store.tables import conversation, families, worktrees

DECIDE = Boundary("move.decide")


def decide(
    db: Db,
    session_id: str,
    seen_etag: str,
    seen_family: str,
    destination: str,
    live_ids: Collection[str],
) -> list[str]:
    """Send the session, and its descendants in the same folder, there. Returns their IDs."""
    session = require_current(db, session_id, seen_etag)
    require_family(db, session, seen_family)
    if destination == session.workspace:
        return []
    members = [m for m in families.subtree(db, session_id) if m.workspace == session.workspace]
    for member in members:
        revision = member.workspace_revision + 1
        conversation.update_session(
            db,
            member.id,
            workspace=destination,
            worktree=worktrees.checkout_at(db, destination),
            workspace_revision=revision,
            revision=member.revision + 1,
        )
        if member.id not in live_ids:  # with no actor, it has no kernel to leave behind
            complete_move(db, member.id, revision)
    families.revise(db, session.root_id)
    return [member.id for member in reversed(members)]


@frozen
class Relocation:
    """Every session here has the new workspace stored as its desired one."""

    applied: Sequence[str]
    deferred: Sequence[str]
    warnings: Sequence[Reason]


@frozen
class Move(Message[Relocation]):
    session_id: str
    etag: str
    family_revision: str
    destination: str


@frozen
class CommitMove(Message[list[str]]):
    move: Move


async def carry_out(registry: Registry, actor: ActorHandle, move: Move) -> Relocation:
    """In a child of the family's loop, since it waits for actors."""
    try:
        async with actor.reserved(move.etag):
            moved = await registry.mailbox.report(CommitMove(move))
    except NotDelivered:
        await actor.exited.wait()  # so that the caller's next try finds a successor
        raise
    deferred, warnings = set(), dict[str, Reason | None]()

    async def follow(member: ActorHandle) -> None:
        try:
            arrival = await member.follow_move()
            is_applied, warnings[member.id] = arrival.applied, arrival.warning
        except REFUSALS as error:
            detail = f"{member.id} will follow later: {error}"
            is_applied, warnings[member.id] = False, Reason("move_not_applied", detail)
        if not is_applied:
            deferred.add(member.id)

    async with trio.open_nursery() as nursery:
        for member_id in registry.actors.keys() & moved:
            nursery.start_soon(follow, registry.actors[member_id])
    return Relocation(
        [member_id for member_id in moved if member_id not in deferred],
        [member_id for member_id in moved if member_id in deferred],
        [*filter(None, map(warnings.get, moved))],
    )
