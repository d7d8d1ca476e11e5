"""What a client has asked for and been told, which is all that the checker has to go on."""

from collections.abc import Callable
from copy import copy
from enum import Enum
from pathlib import Path
from typing import Any

from attrs import Factory, define, evolve

Json = dict[str, Any]


class Promise(Enum):
    CREATION = "A session is whole or absent, and a rejected one stays rejected"
    CHILD = "A child has its task, and its parent gets its result once"
    ADMISSION = "An acknowledged input is there once, and a rejection stays"
    CONSUMPTION = "Inputs run once and in order, and a turn's outcome is true and stays"
    WORK = "Work reaches its answer with no client's help, unless it was stopped"
    PAUSE = "A turn that waits out an outage goes on waiting after a restart"
    CONFIGURATION = "An edit or a move holds, and no workspace goes back"
    DELETION = "A visit counts once, and what was deleted stays deleted"
    SESSION_WATCH = "A dead daemon's cursor gets a reset, never a replay"
    COLLECTION_WATCH = "A new subscriber starts over, and the list is complete"
    SETTINGS = "A settings group and its secrets are all old or all new"
    LOGIN = "A login starts once, and its outcome stays"
    CONTEXT = "A replaced snapshot is gone, and reading prepares none"
    EXTENSIONS = "Work, due jobs and deliveries are there exactly once"
    CRON = "Each time that a cron job is due begins one run, in a new session"
    TOOLS = "No tool runs twice, or without its approval"
    FILES = "What a tool did can be undone, and an undo or an apply is whole or absent"
    LINK = "After a cut connection, each call has run once and gives its true result"
    OUTPOST = "No process of an outpost runs on beside its successor"
    UPGRADE = "A release's home opens whole, however often its upgrade is cut"
    PROCESSES = "No process outlives the daemon"
    STORAGE = "The database is sound, faults get 503, and each session takes a turn"


class Broken(Exception):
    def __init__(self, promise: Promise, how: str) -> None:
        super().__init__(how)
        self.promise = promise


@define
class Creation:
    intent: Json
    expected: int
    status: int | None = None
    """None, here and below, while no answer has come."""
    may_be_deleted: bool = False
    is_deleted: bool = False
    was_compacted: bool = False
    visits_sent: int = 0
    visits_answered: int = 0
    history: list[Json] = Factory(list)
    """As it was last read. What a client has been shown is acknowledged too."""
    cursor: Json | None = None
    snapshot_id: str | None = None
    seen_by: str | None = None
    """The daemon's instance that gave those two."""


@define
class Input:
    session_id: str
    body: Json
    status: int | None = None
    order: int | None = None
    may_be_cancelled: bool = False
    is_cancelled: bool = False
    turn_outcome: str | None = None


@define
class Value:
    """Anything that a request replaces as a whole."""

    promise: Promise
    name: str
    read: Callable[[], object]
    settled: object
    proposed: tuple[object] | tuple[()] = ()


@define
class Login:
    body: Json
    is_admitted: bool = False
    seen_by: str | None = None
    outcome: str | None = None


@define
class Record:
    sessions: dict[str, Creation] = Factory(dict)
    inputs: dict[str, Input] = Factory(dict)
    values: list[Value] = Factory(list)
    logins: dict[str, Login] = Factory(dict)
    prompts: dict[str, str] = Factory(dict)
    """The session that must come to hear each acknowledged payload or scheduled prompt."""
    effects: dict[str, Path | None] = Factory(dict)
    """The folder in which each marked command may run. With None, it may not run yet."""
    jobs: dict[str, int] = Factory(dict)
    """For each mark of a background command, how many faults had struck before it was asked for."""
    interrupts: dict[str, bool] = Factory(dict)
    """The turns that the client tried to stop, and whether it was told that it had."""
    given_up: set[str] = Factory(set)
    """The turns that the inbox has shown as cut too often."""
    inherited: set[str] = Factory(set)
    """The sessions that another release made. Its own answers say what they must hold."""
    under_way: dict[str, int] = Factory(dict)
    """Those of them whose work must be finished, each with the position of its last answer."""
    chores: list[Callable[[], object]] = Factory(list)
    """What the user would have to do, if the workload ended here, for all work to end."""

    def copy(self) -> "Record":
        return evolve(
            self,
            sessions={id: copy(each) for id, each in self.sessions.items()},
            inputs={id: copy(each) for id, each in self.inputs.items()},
            values=[*map(copy, self.values)],
            logins={id: copy(each) for id, each in self.logins.items()},
            prompts=dict(self.prompts),
            effects=dict(self.effects),
            jobs=dict(self.jobs),
            interrupts=dict(self.interrupts),
            given_up=set(self.given_up),
            chores=list(self.chores),
        )
