"""What a transaction hands back to a session's actor."""

from collections.abc import Sequence

from attrs import frozen

from owners.refusal import no_such_session
from store import conversation, inbox, operations
from store.conversation import Entry, Session
from store.database import Db
from store.inbox import Letter
from store.operations import Receipt, Turn, Waiting


@frozen
class Posted:
    letter: Letter
    sender: Session | None
    receiver: Session


@frozen
class Change:
    """A session as a transaction left it, and what that wrote."""

    session: Session
    waiting: Sequence[Waiting]
    letter_count: int
    open_turn: Turn | None
    entries: Sequence[Entry] = ()
    receipts: Sequence[Receipt] = ()
    posted: Sequence[Posted] = ()
    ends_draft: bool = False
    """Its entries take the place of whatever the model had streamed."""


def require_session(db: Db, session_id: str) -> Session:
    if (session := conversation.find_session(db, session_id)) is None:
        raise no_such_session()
    return session


def changed(
    db: Db,
    session_id: str,
    entries: Sequence[Entry] = (),
    input_ids: Sequence[str] = (),
    posted: Sequence[Posted] = (),
) -> Change:
    receipts = (operations.find_receipt(db, input_id) for input_id in input_ids)
    return Change(
        require_session(db, session_id),
        operations.waiting(db, session_id),
        inbox.count(db, session_id),
        operations.running_turn(db, session_id),
        entries,
        [receipt for receipt in receipts if receipt],
        posted,
    )
