"""History, written straight into the database of a stopped daemon. The API would take hours."""

import random
from contextlib import closing
from itertools import accumulate

from attrs import evolve
from uuid_utils import uuid7

from benchmark import model
from benchmark.creche import Creche
from store import database
from store.tables import conversation
from store.tables.conversation import Entry, Session

WORDS = [f"w{rank}" for rank in range(20_000)]
WORDS_IN_AN_ENTRY = 20
RARE_WORD, RARE_ENTRIES = "zebra", 5
ROLE_WORDS = {"user": "please", "assistant": "certainly"}
"""Each is in half of all entries, and no entry has both."""


def new_session(daemon: Creche, now: int) -> Session:
    session_id, folder = str(uuid7()), str(daemon.workspace)
    return Session(
        session_id, folder, folder, session_id, None, "bench", model.NAME, None, now, now
    )


def store_sessions(daemon: Creche, count: int, entries_each: int) -> list[str]:
    """Words are as unequally common as a language's. Returns the sessions' IDs."""
    chance, session_ids = random.Random(1), []
    weights = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
    rare = set(chance.sample(range(count), min(RARE_ENTRIES, count)))
    with closing(database.open_writer(daemon.home / "creche.db")) as db:
        db.execute("BEGIN")
        for number in range(count):
            session = evolve(new_session(daemon, number), automatic_name="A task")
            conversation.add_session(db, evolve(session, preview="An answer at length. " * 12))
            for position in range(1, entries_each + 1):
                kind = "user" if position % 2 else "assistant"
                words = chance.choices(WORDS, cum_weights=weights, k=WORDS_IN_AN_ENTRY)
                words += [ROLE_WORDS[kind], *[RARE_WORD] * (number in rare and position == 1)]
                text = " ".join(words)
                conversation.add_row(
                    db, session.id, [Entry(kind, text, position=position, size=len(text))]
                )
            session_ids.append(session.id)
        db.execute("COMMIT")
    return session_ids
