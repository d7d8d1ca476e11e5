"""Moving sessions to another workspace: first the intent, and later its completion."""

from collections.abc import Collection

from owners.session.records.change import Change, changed
from owners.session.records.configuration import require_current, require_family
from store.crash import Boundary
from store.database import Db
from store.tables import conversation, families

DECIDE = Boundary("move.decide")
COMPLETE = Boundary("move.complete")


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
            complete(db, member.id, revision)
    families.revise(db, session.root_id)
    return [member.id for member in reversed(members)]


def complete(db: Db, session_id: str, workspace_revision: int) -> Change:
    """Compare and set: a completion that a later move has overtaken changes nothing."""
    session = conversation.get_session(db, session_id)
    if session.workspace_revision == workspace_revision and session.must_move:
        known_to_model = session.moved_from or session.active_workspace
        is_news = session.high_water and known_to_model != session.workspace
        conversation.update_session(
            db,
            session_id,
            active_workspace=session.workspace,
            moved_from=known_to_model if is_news else None,
        )
    return changed(db, session_id)
