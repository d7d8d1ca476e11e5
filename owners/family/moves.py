"""Moving sessions to another workspace: first the intent, and later its completion."""

from collections.abc import Collection

from owners.session.records.configuration import complete_move, require_current, require_family
from store.crash import Boundary
from store.database import Db
from store.tables import conversation, families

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
            workspace_revision=revision,
            revision=member.revision + 1,
        )
        if member.id not in live_ids:  # with no actor, it has no kernel to leave behind
            complete_move(db, member.id, revision)
    families.revise(db, session.root_id)
    return [member.id for member in reversed(members)]
