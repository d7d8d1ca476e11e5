"""What takes space in the home folder. It only measures: nothing here removes anything."""

import hashlib
import heapq
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import trio
from attrs import frozen

from owners.common.refusal import Refusal
from owners.common.text import mend
from owners.workspace import folders
from owners.workspace.handle import Workspaces
from owners.workspace.sandbox import homes
from owners.workspace.sandbox.layout import WORKTREES
from store.database import Db
from store.owner import Store
from store.tables import conversation, report
from store.tables.report import DatabaseSize, SessionSize, Tally

WALK_SECONDS_MAX = 10.0
AGENTS_FOLDERS_SECONDS_MAX = 30.0
WAIT_SECONDS_MAX = 10.0
PATH_CHARS_MAX = 4096

Category = Literal["kernel", "other"]
FilePlace = tuple[int, str]

_SESSION_FOLDERS: dict[str, Category] = {"output": "kernel", "tmp": "kernel", "pastes": "other"}


@frozen
class File:
    path: str
    category: Category
    session_id: str | None
    size: int
    modified_at: int | None
    place: FilePlace
    """Sorts the largest first. A digest breaks ties, as a path can be too long for a page token."""


@frozen
class Report:
    database: DatabaseSize
    sessions: list[SessionSize]
    all_sessions: Tally
    images: Tally
    files: list[File]
    bytes_by_category: Counter[Category]
    bytes_by_folder: Counter[str]
    orphans: list[File]
    """Those of `files` whose session no longer exists."""


def classify(parts: Sequence[str]) -> tuple[Category, str | None]:
    """The category of a file, and the session that it belongs to, by its path within the home."""
    match parts:
        case ["homes", *_]:
            return "kernel", None
        case ["tmp" as folder, session_id] | [folder, session_id, _, *_] if (
            folder in _SESSION_FOLDERS
        ):
            return _SESSION_FOLDERS[folder], mend(session_id)
    return "other", None


def _describe(path: Path, home: Path, size: int, modified_at: float) -> File:
    return File(
        mend(str(path))[:PATH_CHARS_MAX],
        *classify(path.relative_to(home).parts),
        size,
        folders.date_ms(modified_at),
        (-size, hashlib.sha256(bytes(path)).hexdigest()),
    )


class Storage:
    def __init__(self, store: Store, workspaces: Workspaces, home: Path) -> None:
        self._store, self._workspaces, self._home = store, workspaces, home
        # One report at a time, since each holds one of the store's few readers for a full scan.
        self._turn = trio.Lock()
        self._thread = trio.CapacityLimiter(1)

    async def measure(
        self, sessions_after: Sequence[object] | None, files_after: FilePlace | None, limit: int
    ) -> Report:
        def read(db: Db) -> Report:
            sessions, all_sessions = report.session_sizes(db, sessions_after, limit)
            orphans = [
                file
                for file in files
                if file.session_id and not conversation.find_session(db, file.session_id)
            ]
            database, images = report.database_size(db), report.image_tally(db)
            return Report(database, sessions, all_sessions, images, files, totals, tops, orphans)

        try:
            # Files first: the other way round, those of a new session would pass for orphans.
            with trio.fail_after(AGENTS_FOLDERS_SECONDS_MAX):
                walk = partial(
                    self._walk, await self._workspaces.large_folders(), files_after, limit
                )
            with trio.fail_after(WALK_SECONDS_MAX):
                files, totals, tops = await trio.to_thread.run_sync(
                    walk, limiter=self._thread, abandon_on_cancel=True
                )
            with trio.fail_after(WAIT_SECONDS_MAX):
                await self._turn.acquire()
        except trio.TooSlowError:
            detail = f"Measuring {mend(str(self._home))} took too long. Check its disk, then retry."
            raise Refusal("unavailable", "storage_unavailable", detail) from None
        try:
            return await self._store.read(read)
        finally:
            self._turn.release()

    def _walk(
        self, agents: Sequence[homes.Folder], after: FilePlace | None, limit: int
    ) -> tuple[list[File], Counter[Category], Counter[str]]:
        totals, tops = Counter[Category](), Counter[str]()
        home = f"{mend(str(self._home))}/"

        def unseen() -> Iterator[File]:
            for file in self._files(agents):
                totals[file.category] += file.size
                tops[file.path.removeprefix(home).partition("/")[0]] += file.size
                if after is None or file.place > after:
                    yield file

        return heapq.nsmallest(limit, unseen(), key=lambda file: file.place), totals, tops

    def _files(self, agents: Sequence[homes.Folder]) -> Iterator[File]:
        """An agent's folder, with its caches of countless files, counts as one."""
        yield from (_describe(each.path, self._home, each.size, each.used_at) for each in agents)
        home, database = self._home.resolve(), self._store.path.name
        apart = {str(home / name) for name in (database, f"{database}-wal", *homes.KEPT_SECONDS)}
        apart.add(str(home / WORKTREES))
        for entry in folders.walk(home, skip=lambda entry: entry.path in apart):
            if entry.kind != "directory":
                with suppress(OSError):
                    path, status = (
                        self._home / Path(entry.path).relative_to(home),
                        os.lstat(entry.path),
                    )
                    yield _describe(path, self._home, status.st_size, status.st_mtime)
