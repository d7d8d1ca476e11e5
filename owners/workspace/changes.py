"""What a session did to files, and taking that back, on whichever machine its files are."""

from collections.abc import Callable
from typing import Any, Literal, NotRequired, TypedDict

import trio

from owners.common.refusal import Refusal, no_such_session
from owners.common.shapes import Json
from owners.workspace import location
from owners.workspace.checkpoints import history
from owners.workspace.checkpoints.handle import Query
from owners.workspace.checkpoints.roster import Owner
from owners.workspace.checkpoints.undoing import Undo
from owners.workspace.machine import Site
from owners.workspace.remote import wire
from owners.workspace.worktrees import on_its_host
from store.database import Db
from store.owner import Store
from store.tables import checkpoints, conversation, worktrees
from store.tables.conversation import Session

GLANCE_SECONDS_MAX = 3.0
ROOT_CHARS_MAX = 4096


class _File(TypedDict):
    path: str
    status: Literal["added", "modified", "deleted"]


class _CountedFile(_File):
    added: int | None
    removed: int | None
    doubt: str | None


class _Gap(TypedDict):
    path: str
    reason: str


class _Turn(TypedDict):
    number: int
    at: str
    file_count: int
    undone: bool


class _Totals(TypedDict):
    root: str
    file_count: int
    added: int
    removed: int
    doubtful_count: int
    files: list[_CountedFile]
    repository: list[_File]
    uncovered_count: int
    uncovered: list[_Gap]


class _Summary(_Totals):
    turns: list[_Turn]


class _Restored(TypedDict):
    root: str
    file_count: int
    files: list[_File]
    repository: list[_File]
    left: list[_Gap]
    turns: NotRequired[list[int]]
    position: NotRequired[int]


def _bounded(value: Any, name: str = "") -> Any:
    """Cut to the limits that an honest machine has kept to already."""
    match value:
        case str():
            return value[: ROOT_CHARS_MAX if name == "root" else history.NAME_CHARS_MAX]
        case dict():
            return {key: _bounded(each, key) for key, each in value.items()}
        case list() if name == "files":
            return history.listed([*map(_bounded, value[: history.FILES_LISTED_MAX])])
        case list():
            most = history.FILES_LISTED_MAX if name == "turns" else history.OTHERS_LISTED_MAX
            return [*map(_bounded, value[:most])]
    return value


def _for_client(found: Json, shape: type, target: str | None, owner: Owner) -> Json:
    """A host may say anything, so only what has that shape is passed on."""
    checked: Json = _bounded(wire.structure(found, shape))
    return checked | {"root": location.join(target, checked["root"]), "session_id": owner.id}


def _owning_session(db: Db, session_id: str) -> Session:
    if (owner_id := checkpoints.owner(db, session_id)) is None:
        raise no_such_session()
    return conversation.get_session(db, owner_id)


class Changes:
    def __init__(self, store: Store, site: Callable[[str | None], Site]) -> None:
        self._store, self._site = store, site

    async def _find(self, session_id: str) -> tuple[str | None, Owner]:
        """Each machine keeps the record of what was done on it."""
        session = await self._store.read(lambda db: _owning_session(db, session_id))
        target, active = location.split(session.active_workspace)
        wanted, project = map(location.split, (session.workspace, session.project))
        if wanted.target != target:
            return target, Owner(session.id, active, active, active)
        return target, Owner(session.id, wanted.path, active, project.path)

    async def summary(self, session_id: str, query: Query) -> Json:
        target, owner = await self._find(session_id)
        found = await self._site(target).checkpoints.summary(owner, query)
        return _for_client(found, _Summary, target, owner)

    async def changed_since(self, session_id: str, since: int) -> Json | None:
        """Less than `summary`, as it leaves the workspace unread. None if a host is slow."""
        target, owner = await self._find(session_id)
        with trio.CancelScope() as glance:
            if target:
                glance.relative_deadline = GLANCE_SECONDS_MAX
            found = await self._site(target).checkpoints.changed_since(owner, since)
            return _for_client(found, _Totals, target, owner)
        return None

    async def patch(self, session_id: str, query: Query) -> bytes:
        target, owner = await self._find(session_id)
        return await self._site(target).checkpoints.patch(owner, query)

    async def undo(self, session_id: str, undo_id: str, order: Undo) -> Json:
        target, owner = await self._find(session_id)
        done = await self._site(target).checkpoints.undo(owner, undo_id, order)
        return _for_client(done, _Restored, target, owner)

    async def redo(self, session_id: str, redo_id: str) -> Json:
        target, owner = await self._find(session_id)
        done = await self._site(target).checkpoints.redo(owner, redo_id)
        return _for_client(done, _Restored, target, owner)

    async def apply(self, session_id: str, apply_id: str, by: Session | None = None) -> Json:
        """`by` is the parent that asks, whose changes these then are."""
        target, owner = await self._find(session_id)
        workspace = location.join(target, owner.workspace)
        made = await self._store.read(lambda db: worktrees.at(db, workspace))
        if made is None or (by and by.active_workspace == made.workspace):  # It is the asker's own.
            detail = "That session has no worktree: its work is in its folder already."
            raise Refusal("conflict", "no_worktree", detail)
        if by and by.active_workspace != made.origin:
            detail = (
                f"Its worktree is of {made.origin}, which is not your workspace. "
                f"The user can merge it there with `creche apply {session_id}`."
            )
            raise Refusal("conflict", "no_worktree", detail)
        checkouts, asker = self._site(target).checkouts, by.id if by else ""
        done = await checkouts.apply(owner, apply_id, on_its_host(made), asker)
        return _for_client(done, _Restored, target, owner) | {"from": workspace}
