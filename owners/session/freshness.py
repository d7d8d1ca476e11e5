"""Whether an ID that has no decision may be given one.

Its age settles that, unless the clock has been set back since its decision was swept away. So the
IDs of swept decisions are looked up too. A mere horizon would not do: after a spell of a clock
that ran ahead, it would refuse every new ID.
"""

from owners import identity
from store import operations
from store.database import Db


def refuse_if_expired(db: Db, unknown_id: str, now: int) -> None:
    identity.refuse_if_expired(unknown_id, now)
    if operations.was_forgotten(db, unknown_id):
        raise identity.expired()


def require_fresh(db: Db, unknown_id: str, now: int) -> None:
    refuse_if_expired(db, unknown_id, now)
    identity.refuse_if_early(unknown_id, now)
