"""What a transaction hands back to a session's actor."""

from collections.abc import Sequence

from attrs import frozen

from owners.common import identity
from owners.common.refusal import no_such_session
from store.database import Db
from store.tables import conversation, inbox, operations
from store.tables.conversation import Entry, Session
from store.tables.inbox import Letter
from store.tables.operations import Receipt, Turn, Waiting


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


# Whether an ID that has no decision may be given one.
#
# Its age settles that, unless the clock has been set back since its decision was swept away. So the
# IDs of swept decisions are looked up too. A mere horizon would not do: after a spell of a clock
# that ran ahead, it would refuse every new ID.


def refuse_if_expired(db: Db, unknown_id: str, now: int) -> None:
    identity.refuse_if_expired(unknown_id, now)
    if operations.was_forgotten(db, unknown_id):
        raise identity.expired()


def require_fresh(db: Db, unknown_id: str, now: int) -> None:
    refuse_if_expired(db, unknown_id, now)
    identity.refuse_if_early(unknown_id, now)
