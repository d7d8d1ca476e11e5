"""The one connection that writes and checkpoints.

Before 3.51.3, SQLite can corrupt a database if one connection checkpoints while another commits.
So no other connection of ours, in this process or in a command, is able to do either.
"""

import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import outcome

from store import database
from store.crash import Boundary
from store.database import STAMPS, Db, StorageError, explain, open_reader, open_writer, stamp_of
from store.files import Displaced, Held

log = logging.getLogger(__name__)

Job = Callable[[Db], Any]
Results = list[outcome.Outcome[Any]]

_STAMP_OFFSET = 60  # of `user_version`, in the file's header
_LOG_MAGIC = b"\x37\x7f\x06"


def _is_between(stamp: int, first: int, last: int) -> bool:
    return (stamp - first) % STAMPS <= (last - first) % STAMPS


class _Files:
    """The database and its log, and whether they still hold what we committed.

    `cp` restores a file under its old name and inode, so that takes a look inside. Each commit adds
    one to a stamp in the database's header, which may lag behind in the file but never goes back.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._log, index = (Path(f"{os.path.realpath(path)}-{end}") for end in ("wal", "shm"))
        self._names = Held()
        # SQLite deletes the log with its last connection, and the writer's closes after a fault.
        self._reader = open_reader(path)
        self._stamp = stamp_of(self._reader)
        for name in (path, self._log, index):
            self._names.add(name)
        self._descriptors = os.open(path, os.O_RDONLY), os.open(self._log, os.O_RDONLY)
        self._stamp_in_file = self._read_stamp()
        self._were_overwritten = False

    def _read_stamp(self) -> int:
        return int.from_bytes(os.pread(self._descriptors[0], 4, _STAMP_OFFSET))

    def next_stamp(self, db: Db) -> int:
        """A commit that reported a failure may have added one."""
        if not _is_between(stamp := stamp_of(db), self._stamp, self._stamp + 1):
            raise Displaced(self._path, "overwritten")
        self._stamp = stamp
        return (stamp + 1) % STAMPS

    def check(self, committed: int | None = None) -> None:
        self._stamp = self._stamp if committed is None else committed
        try:
            # In this order, since another program's checkpoint empties the log last.
            head, in_file = os.pread(self._descriptors[1], 3, 0), self._read_stamp()
        except OSError as error:
            detail = f"Cannot read {self._path}: {error.strerror}. Check the disk, then retry."
            raise StorageError(detail, maybe_committed=True) from None
        if not _is_between(in_file, self._stamp_in_file, self._stamp + 1):
            self._were_overwritten = True
            raise Displaced(self._path, "overwritten")
        if in_file != self._stamp and head != _LOG_MAGIC:
            self._were_overwritten = True
            raise Displaced(self._log, "overwritten")
        self._stamp_in_file = in_file
        self._names.check()

    def rescue(self, db: Db | None) -> None:
        """Put the log in the file that it belongs to, wherever that is now, and in no other."""
        with suppress(OSError, sqlite3.Error):
            if not self._were_overwritten:
                if db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            elif os.path.samestat(self._log.stat(), os.fstat(self._descriptors[1])):
                self._log.rename(f"{self._log}.unused")

    def close(self, db: Db | None, *, are_ours: bool) -> None:
        """A writer that closes last folds the log in, and deletes whatever has the log's name."""
        for connection in (self._reader, db) if are_ours else (db, self._reader):
            if connection:
                connection.close()
        for descriptor in self._descriptors:  # last, since it drops this process's locks
            os.close(descriptor)


class Writer:
    def __init__(self, path: Path, home: Held, when_damaged: Sequence[str] = ()) -> None:
        self._path, self._home, self._when_damaged = path, home, when_damaged
        self._db: Db | None = None
        self.displaced: Displaced | None = None
        """Once it is set, nothing more is committed."""
        try:
            self._connection()
            self._files = _Files(path)
        except sqlite3.Error as error:
            raise explain(error, path) or error from None

    def _connection(self) -> Db:
        self._db = self._db or open_writer(self._path)
        return self._db

    def _check(self, committed: int | None = None) -> None:
        if self.displaced:
            raise self.displaced
        try:
            self._files.check(committed)
        except Displaced:
            self._files.rescue(self._db)
            raise
        self._home.check()

    def commit(self, jobs: Sequence[tuple[Boundary, Job]], *, checkpoint: bool = False) -> Results:
        """Run the jobs under one sync. A job that raises is undone alone.

        With no jobs, this only looks whether the files are in place.
        """
        try:
            self._check()
            if checkpoint:
                with suppress(sqlite3.Error):  # the log stays, and the next commit meets the fault
                    self._connection().execute("PRAGMA wal_checkpoint(PASSIVE)")
            return self._commit_despite_damage(jobs) if jobs else []
        except StorageError as error:
            self.displaced = error if isinstance(error, Displaced) else self.displaced
            why, in_doubt = str(error), error.maybe_committed
            return [outcome.Error(StorageError(why, maybe_committed=in_doubt)) for _ in jobs]

    def _commit_despite_damage(self, jobs: Sequence[tuple[Boundary, Job]]) -> Results:
        """If the jobs succeed without the derived data, it was that, and it stays out of use."""
        try:
            return self._commit(jobs)
        except StorageError as error:
            if not database.is_damage(error.__cause__):
                raise
            self._check()
            results = self._commit(jobs, first=self._when_damaged)
            log.error("An index in %s is damaged, and out of use. %s", self._path, database.REPAIR)
            return results

    def _commit(self, jobs: Sequence[tuple[Boundary, Job]], first: Sequence[str] = ()) -> Results:
        committing, stamp = False, None
        try:
            (db := self._connection()).execute("BEGIN IMMEDIATE")
            following, changes = self._files.next_stamp(db), db.total_changes
            for statement in first:
                db.execute(statement)
            results = [self._run_job(db, job) for _, job in jobs]
            if first or db.total_changes != changes:  # or a job that only reads would cost a sync
                db.execute(f"PRAGMA user_version = {(stamp := following)}")
            for boundary, _ in jobs:
                boundary.before()
            committing = True
            db.execute("COMMIT")
        except sqlite3.Error as error:
            self._disconnect()  # after a fault, trust only what a new connection reads from disk
            if explained := explain(error, self._path, committing=committing):
                raise explained from error
            raise
        self._check(stamp)
        for boundary, _ in jobs:
            boundary.after()
        return results

    def _run_job(self, db: Db, job: Job) -> outcome.Outcome[Any]:
        db.execute("SAVEPOINT job")
        result: outcome.Outcome[Any] = outcome.capture(job, db)
        if isinstance(result, outcome.Error):
            # A full or failing disk rolls back the whole transaction, earlier jobs included.
            if not db.in_transaction or explain(result.error, self._path):
                raise result.error
            db.execute("ROLLBACK TO job")
        db.execute("RELEASE job")
        return result

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def close(self) -> None:
        self.commit([])
        self._files.close(self._db, are_ours=self.displaced is None)
