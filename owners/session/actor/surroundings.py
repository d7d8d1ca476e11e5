"""What lies between an actor and the family around it. Neither side ever waits here."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import trio
from attrs import Factory, define

from owners.session.records.change import Posted
from owners.tools.declaration import Tool
from store.database import Db
from store.tables.inbox import Letter


@define
class Caller:
    """Who calls a tool. The runtime supplies it, so a model cannot act as anyone else."""

    session_id: str
    letters_read: frozenset[str] = frozenset()
    """Those that a tool has shown the model while they were still in the inbox."""
    news: trio.Event = Factory(trio.Event)
    """Set, and then replaced, whenever another owner has written something for the session."""

    def alert(self) -> None:
        self.news.set()
        self.news = trio.Event()


class Hooks(Protocol):
    """Where the extensions come into a session's life."""

    def tools(self, session_id: str) -> Mapping[str, Sequence[Tool]]: ...

    def letters_were_read(self, db: Db, letters: Sequence[Letter], now: int) -> None: ...

    def forget_session(self, db: Db, session_id: str) -> None: ...


class Surroundings(Protocol):
    @property
    def hosting(self) -> Hooks: ...

    def tools_for(self, caller: Caller) -> Sequence[Tool]: ...

    def announce(self, posted: Posted) -> None:
        """A letter has been committed, and its receiver should wake."""
