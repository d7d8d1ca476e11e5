"""The controls: ways of breaking the daemon, which the harness must notice."""

import json
import os
import shlex
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from attrs import evolve

from owners.extensions.schedule import clock
from owners.family import creation
from owners.runtime.mcp.connection import Connection
from owners.runtime.mcp.offers import Unanswered
from owners.session.records import inputs, journal, mail, work
from owners.session.turn.loop import Turn
from owners.settings import files
from owners.tools.declaration import ToolResult
from owners.workspace.checkpoints.objects import Objects
from owners.workspace.remote.hosts import Hosts
from owners.workspace.remote.link import Link
from owners.workspace.tools import Shell, Write
from store import database, migrations, writer
from store.database import Db
from store.files import Held
from store.tables import checkpoints, operations
from store.writer import Writer

LATE_COMMIT_SECONDS = 0.3


def _synchronous_normal() -> None:
    def open_writer(path: Path, real: Any = database.open_writer) -> Db:
        (db := real(path)).execute("PRAGMA synchronous = NORMAL")
        return db

    database.open_writer = migrations.open_writer = writer.open_writer = open_writer


def _record_not_synced() -> None:
    def sync_directory(folder: Path, real: Any = files.sync_directory) -> None:
        is_the_records = (folder / files.RECORD).exists() and (
            folder / ".settings.json.new"
        ).exists()
        if not is_the_records:
            real(folder)

    files.sync_directory = sync_directory


def _commit_early(db: Db) -> None:
    for statement in ("COMMIT", "BEGIN IMMEDIATE", "SAVEPOINT job"):
        db.execute(statement)


def _task_apart_from_child() -> None:
    def admit(db: Db, *arguments: Any) -> object:
        _commit_early(db)
        return inputs.admit(db, *arguments)

    creation.inputs = SimpleNamespace(**vars(inputs) | {"admit": admit})


def _acknowledge_first() -> None:
    real, turn = Writer.commit, threading.Lock()

    def commit_late(db: Db) -> None:
        time.sleep(LATE_COMMIT_SECONDS)
        with inputs.ADMIT:
            db.execute("COMMIT")
        turn.release()

    def commit(writer: Writer, jobs: list[Any], **how: bool) -> object:
        turn.acquire()
        if not any(boundary == inputs.ADMIT for boundary, _ in jobs):
            try:
                return real(writer, jobs, **how)
            finally:
                turn.release()
        writer._db.execute("BEGIN IMMEDIATE")
        results = [writer._run_job(writer._db, job) for _, job in jobs]
        threading.Thread(target=commit_late, args=[writer._db]).start()
        return results

    Writer.commit = commit


def _known_id_not_checked() -> None:
    def admit(db: Db, session_id: str, id: str, *rest: Any, real: Any = inputs.admit) -> object:
        if (known := operations.find_receipt(db, id)) and known.input.delivery == "committed":
            db.execute("DELETE FROM inputs WHERE id = ?", [id])
        return real(db, session_id, id, *rest)

    inputs.admit = admit


def _failed_commit_ignored() -> None:
    real_commit, real_job, results = Writer.commit, Writer._run_job, []

    def run_job(*arguments: Any) -> object:
        results.append(real_job(*arguments))
        return results[-1]

    def commit(writer: Writer, jobs: list[Any], **how: bool) -> object:
        results.clear()
        true_results = real_commit(writer, jobs, **how)
        return list(results) if len(results) == len(jobs) else true_results

    Writer.commit, Writer._run_job = commit, run_job


def _files_not_checked() -> None:
    Held.check = lambda held: None


def _undo_not_on_record() -> None:
    checkpoints.begun_restores = lambda db, workspace: []


def _cut_work_dropped() -> None:
    work.mail = SimpleNamespace(**vars(mail) | {"note": lambda *_: None})


def _cut_call_run_again() -> None:
    async def take(turn: Turn, real: Any = Turn._take_what_waits) -> None:
        was_open = turn._is_open
        await real(turn)
        transcript = [] if was_open else turn._context.transcript
        cut = {entry.detail.call for entry in transcript if entry.detail.status == "unknown"}
        for entry in transcript:
            if entry.kind == "tool_call" and (call := entry.detail.call) in cut:
                await turn._toolbox.run(call.name, json.loads(entry.text), turn._run.stopping)

    Turn._take_what_waits = take


def _cut_retry_fails() -> None:
    def end(db: Db, id: str, ending: journal.Ending, now: int, real: Any = journal.end) -> object:
        pause = operations.running_turn(db, id).pause
        is_between_tries = ending.state == "abandoned" and pause and pause.kind == "retry"
        return real(db, id, evolve(ending, state="failed") if is_between_tries else ending, now)

    journal.end = end


def _job_never_started() -> None:
    async def run(shell: Shell, *rest: Any, real: Any = Shell.run) -> ToolResult:
        return ToolResult("ok", "Started job 1.") if shell.background else await real(shell, *rest)

    Shell.run = run


def _write_not_synced() -> None:
    async def run(write: Write, *rest: Any) -> ToolResult:
        return await Shell(f"printf %s {shlex.quote(write.content)} > {write.path}").run(*rest)

    Write.run = run


def _call_fails_with_its_link() -> None:
    ended: list[Link] = []

    async def carry(link: Link, *streams: Any, real: Any = Link.carry) -> None:
        await real(link, *streams)
        ended.append(link)

    async def run(shell: Shell, *rest: Any, real: Any = Shell.run) -> ToolResult:
        ended.clear()
        result = await real(shell, *rest)
        return ToolResult("error", "The connection was lost.") if ended else result

    Link.carry, Shell.run = carry, run


def _backlog_sent_anew() -> None:
    async def carry(link: Link, *streams: Any, real: Any = Link.carry) -> None:
        try:
            await real(link, *streams)
        finally:
            for frame in list(link._backlog):
                link.send(frame)

    Link.carry = carry


def _old_outpost_spared() -> None:
    Hosts.folder_on = lambda hosts, target: str(os.getpid())


def _renames_in_any_order() -> None:
    """One sync at the end. It does on ext4, which keeps a folder's changes in order."""

    def install(settings: files.SettingsFiles, names: list[str]) -> None:
        for target in map(settings._target, names):
            files._staged(target).replace(target)
        settings._record.unlink()
        files.sync_directory(settings._home)

    files.SettingsFiles._install = install


def _pages_written_in_place() -> None:
    """With no log, but synced. It does on a disk that keeps all of a commit or none."""

    def open(objects: Objects, real: Any = Objects._open) -> Db:
        (db := real(objects)).execute("PRAGMA journal_mode = MEMORY")
        objects._held = Held()
        return db

    Objects._open = open


def _outage_forgotten() -> None:
    operations.Pause.outlives_daemon = property(lambda pause: pause.kind != "outage")


def _run_apart_from_its_job() -> None:
    def run(db: Db, *arguments: Any, real: Any = clock._run) -> object:
        job = real(db, *arguments)
        _commit_early(db)
        return job

    clock._run = run


def _mcp_call_repeated() -> None:
    async def ask(connection: Connection, request: Any, real: Any = Connection.ask) -> object:
        try:
            return await real(connection, request)
        except Unanswered:
            return await real(connection, request)

    Connection.ask = ask


def _upgrade_in_two_commits() -> None:
    def apply(db: Db, *arguments: Any, real: Any = migrations._apply) -> None:
        real(db, *arguments)
        db.execute("CREATE TEMP TABLE moving AS SELECT * FROM schedule_jobs")
        db.execute("DELETE FROM schedule_jobs")
        _commit_early(db)
        db.execute("INSERT INTO schedule_jobs SELECT * FROM moving")

    migrations._apply = apply


SABOTAGE = {
    "renames-in-any-order": _renames_in_any_order,
    "pages-written-in-place": _pages_written_in_place,
    "outage-forgotten": _outage_forgotten,
    "run-apart-from-its-job": _run_apart_from_its_job,
    "mcp-call-repeated": _mcp_call_repeated,
    "upgrade-in-two-commits": _upgrade_in_two_commits,
    "old-outpost-spared": _old_outpost_spared,
    "backlog-sent-anew": _backlog_sent_anew,
    "call-fails-with-its-link": _call_fails_with_its_link,
    "cut-call-run-again": _cut_call_run_again,
    "cut-retry-fails": _cut_retry_fails,
    "job-never-started": _job_never_started,
    "write-not-synced": _write_not_synced,
    "cut-work-dropped": _cut_work_dropped,
    "undo-not-on-record": _undo_not_on_record,
    "files-not-checked": _files_not_checked,
    "failed-sync-ignored": _failed_commit_ignored,
    "full-disk-ignored": _failed_commit_ignored,
    "synchronous-normal": _synchronous_normal,
    "record-not-synced": _record_not_synced,
    "task-apart-from-child": _task_apart_from_child,
    "acknowledge-first": _acknowledge_first,
    "known-id-not-checked": _known_id_not_checked,
}
