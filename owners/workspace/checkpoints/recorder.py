"""The owner of one workspace's checkpoints.

Time there is cut into spans, with a checkpoint at each cut. A cut falls whenever the set of
sessions at work changes, and soon after the last call has ended. So what people do while the model
thinks, or between turns, is in no span, and two sessions share one only if their calls overlap.
"""

import logging
import math
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import trio
from attrs import Factory, define, evolve, frozen

from owners.common.identity import Clock, new_id
from owners.common.mailbox import Mailbox, Message
from owners.common.refusal import REFUSALS, Refusal
from owners.workspace import folders
from owners.workspace.checkpoints import attribution, gitdata, restoring, trees
from owners.workspace.checkpoints.gitdata import Scope
from owners.workspace.checkpoints.objects import Gone, Objects
from owners.workspace.checkpoints.roster import Place, Roster
from owners.workspace.checkpoints.scanning import Scan, Snapshot, capture
from owners.workspace.checkpoints.trees import Change, Node
from store.crash import Boundary
from store.database import Db
from store.owner import Store
from store.tables import checkpoints, worktrees
from store.tables.checkpoints import Restore, Span

T = TypeVar("T")

QUIET_SECONDS_MIN = 0.25
QUIET_SECONDS_MAX = 10.0
QUIET_SCANS = 10  # A span outlasts its last call by this many scans' time, to keep their cost down.
TICK_SECONDS = 1.0
IDLE_SECONDS_MAX = 30 * 60.0

CUT = Boundary("checkpoint.cut")
BEGIN = Boundary("restore.begin")
FINISH = Boundary("restore.finish")

log = logging.getLogger(__name__)


class Site(Protocol):
    """What all recorders share."""

    store: Store
    clock: Clock
    roster: Roster
    objects: Objects
    home: str
    last_heartbeat_ns: int
    """When the last daemon was last known to be alive, with a span open."""

    def in_use(self) -> AbstractContextManager[None]: ...

    async def in_thread(self, workspace: str, work: Callable[[], T]) -> T: ...

    def introduce(self, opened: "Recorder") -> None: ...


@define
class Visitor:
    """One session's tools. Its own task keeps these up to date."""

    has_jobs: Callable[[], bool]
    calls: list[str | None] = Factory(list)
    """For each that is running, the one file that it can change, if it names one."""
    quiet_at: float = -math.inf


@define
class Open:
    id: str
    scope: Scope
    spans: Sequence[Span]
    is_job: Mapping[str, bool]
    """By session."""
    beside: dict[str, Node | None]
    """What is covered only because `write` or `edit` named it."""
    written: dict[str, str] = Factory(dict)
    ran: set[str] = Factory(set)
    neighbours: set[Scope] = Factory(set)
    idle_since_ns: int = 0


@frozen
class Enter(Message[None]):
    """Answered once all that the call could change is on disk."""

    session_id: str
    path: str | None


@frozen
class Alone(Message[Any]):
    """Work that must see no cut, and no other such work, but its own."""

    work: Callable[[], Awaitable[object]]


class Recorder:
    def __init__(self, site: Site, workspace: str) -> None:
        self.mailbox = Mailbox("workspace's recorder")
        self.visitors: dict[str, Visitor] = {}
        self.open: Open | None = None
        self.latest: Snapshot | None = None
        self.used_at = trio.current_time()
        self._site, self._objects, self._workspace = site, site.objects, workspace
        self._user_home = os.path.realpath(os.path.expanduser("~"))
        self._quiet_seconds, self._must_recover = QUIET_SECONDS_MIN, True

    async def run(self) -> None:
        with self.mailbox:
            while self.open or self.visitors or self._must_recover or not self._is_idle():
                has_failed = await self._keep_up()
                self.used_at = trio.current_time() if self.open else self.used_at
                soonest = min(self._deadlines(), default=self.used_at + IDLE_SECONDS_MAX)
                later = trio.current_time() + QUIET_SECONDS_MAX
                if await self.mailbox.handle_next(self._handle, later if has_failed else soonest):
                    self.used_at = trio.current_time()

    def leave(self, session_id: str, path: str | None) -> None:
        (visitor := self.visitors[session_id]).calls.remove(path)
        visitor.quiet_at = trio.current_time() + self._quiet_seconds
        if self.open:
            self.open.idle_since_ns = time.time_ns()
        self.mailbox.wake()

    def _is_idle(self) -> bool:
        return trio.current_time() >= self.used_at + IDLE_SECONDS_MAX

    def _deadlines(self) -> Iterator[float]:
        now = trio.current_time()
        yield from (each.quiet_at for each in self.visitors.values() if each.quiet_at > now)
        if self.open or self.visitors:
            yield now + TICK_SECONDS  # Nobody says when a job ends.

    def _at_work(self, *, with_grace: bool) -> dict[str, bool]:
        """For each such session, whether that is only by a job."""
        found, now = {}, trio.current_time()
        for session_id, visitor in list(self.visitors.items()):
            if visitor.calls or (with_grace and visitor.quiet_at > now):
                found[session_id] = False
            elif visitor.has_jobs():
                found[session_id] = True
            else:
                del self.visitors[session_id]
        return found

    async def _keep_up(self) -> bool:
        """Returns whether it failed, and must be tried again."""
        try:
            await self._recover()
            at_work = self._at_work(with_grace=True)
            if self.open and at_work != self.open.is_job:
                with self._site.in_use():
                    await self.cut()
        except REFUSALS as error:
            log.warning("The checkpoint of %s must wait: %s", self._workspace, error)
            return True
        return False

    async def _handle(self, message: Message[Any]) -> object:
        await self._recover()
        with self._site.in_use():
            match message:
                case Enter(session_id, path):
                    if self.open is None or self.open.is_job.get(session_id, True):
                        await self.cut()
                    await self._admit(session_id, path)
                case Alone(work):
                    return await work()
        return None

    async def _admit(self, session_id: str, path: str | None) -> None:
        if (now := self.open) is None:  # The call has been given up.
            return None
        if path is None:
            return now.ran.add(session_id)
        more = await self.in_thread(partial(self._uncovered, self._tree(now), [path]))
        if more.keys() - now.beside.keys():
            beside = await self.in_thread(partial(self._put_beside, more | now.beside))
            facts = self._workspace, now.id, [evolve(span, changes=beside) for span in now.spans]
            await self._site.store.write(CUT, lambda db: checkpoints.replace_open(db, *facts))
            now.beside = more | now.beside
        now.written[path] = session_id
        return None

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await self._site.in_thread(self._workspace, work)

    # Cutting.

    async def flush(self, asker: str | None = None) -> None:
        """Put all that has been done so far on record."""
        if self.open:
            await self.cut(asker)

    async def snapshot(self) -> Snapshot:
        self.latest = await self.in_thread(partial(self._scan, None, self.latest))
        return self.latest

    async def cut(self, asker: str | None = None) -> None:
        """`asker` is a session whose `write` has begun, but has changed nothing yet."""
        old, at_work = self.open, self._at_work(with_grace=False)
        calls = [(who, path) for who, visitor in self.visitors.items() for path in visitor.calls]
        written = {path: who for who, path in calls if path}
        is_idle = all(path and who == asker for who, path in calls) and not any(at_work.values())

        def work() -> tuple[Snapshot, list[Span], dict[str, Node | None], str]:
            snapshot = self._scan(old, self.latest)
            closed = self._close(old, snapshot, is_idle) if old else []
            if old and at_work and snapshot.scope != self._scope():
                snapshot = self._scan(None, snapshot)
            beside = self._uncovered(snapshot.root, written)
            return snapshot, closed, beside, self._put_beside(beside)

        def commit(db: Db) -> list[Span]:
            opened, writers = [], dict[Place, list[str]]()
            for session_id in at_work:
                writers.setdefault(self._site.roster.place(db, session_id), []).append(session_id)
            for place, some in writers.items():
                owner, when = place.owner_id, (place.turn, place.position, self._site.clock())
                where = list(snapshot.scope), True, all(map(at_work.__getitem__, some))
                content = snapshot.root.digest, listed
                opened.append(Span(span_id, owner, self._workspace, *when, some, *where, *content))
            checkpoints.replace_open(
                db, self._workspace, old.id if old else None, [*closed, *opened]
            )
            return opened

        began, was_warm = trio.current_time(), self.latest is not None
        snapshot, closed, beside, listed = await self.in_thread(work)
        seconds = QUIET_SCANS * (trio.current_time() - began) * was_warm
        self._quiet_seconds = min(max(seconds, QUIET_SECONDS_MIN), QUIET_SECONDS_MAX)
        self.latest, span_id = snapshot, new_id()
        spans = await self._site.store.write(CUT, commit)
        ran = {who for who, path in calls if not path} | {who for who in at_work if at_work[who]}
        self.open = Open(span_id, snapshot.scope, spans, at_work, beside, written, ran)
        if not at_work:
            self.open = None
        self._site.introduce(self)

    def _scope(self) -> Scope:
        return gitdata.scope_of(self._workspace, self._user_home)

    def _scan(self, ending: Open | None, last: Snapshot | None) -> Snapshot:
        scope, since = (ending.scope, self._tree(ending)) if ending else (self._scope(), None)
        scan = partial(Scan, self._objects, scope, self._site.home, self._user_home)
        try:
            return scan(last, since).take()
        except Gone:
            return scan(None, since).take()

    def _tree(self, of: Open) -> Node:
        return trees.root(of.spans[0].tree)

    def _uncovered(self, tree: Node, paths: Collection[str]) -> dict[str, Node | None]:
        missed = (p for p in paths if trees.is_a("skipped", trees.find(self._objects, tree, p)))
        return {path: capture(self._objects, path) for path in missed}

    def _put_beside(self, beside: Mapping[str, Node | None]) -> str:
        return trees.put_changes(self._objects, (Change(p, n, None) for p, n in beside.items()))

    def _close(self, old: Open, snapshot: Snapshot, is_idle: bool) -> list[Span]:
        objects, tree = self._objects, self._tree(old)
        try:
            found = {each.path: each for each in trees.compare(objects, tree, snapshot.root)}
        except Gone:
            log.warning("What was last done in %s cannot be undone: it is gone", self._workspace)
            return []
        for path, before in old.beside.items():
            found[path] = Change(path, before, capture(objects, path))
        changed = [each for each in found.values() if not trees.same(each.before, each.after)]
        own_branch, others = gitdata.checked_out(old.scope) if changed else ("", set())
        changed = list(attribution.worth_keeping(changed, old.scope, others))
        times = {each.path: _times(each) for each in changed}
        idle_since, began = old.idle_since_ns * is_idle, old.spans[0].at * 10**6
        doubts = attribution.doubts(changed, times, began, idle_since)
        facts = dict(old.written), set(old.ran), doubts, set(old.neighbours), own_branch
        evidence = attribution.Evidence(old.scope, old.spans, *facts)
        return [
            evolve(span, is_open=False, changes=trees.put_changes(objects, own))
            for span in old.spans
            if (own := list(evidence.changes_of(span, changed)))
        ]

    # Undo, redo and apply.

    async def carry_out(self, restore: Restore, steps: Sequence[Change]) -> None:
        """Once on record as begun, it is finished, by this daemon or the next, or put back."""
        self._must_recover = True
        await self._site.store.write(BEGIN, lambda db: checkpoints.begin_restore(db, restore))
        await self._finish(restore, steps, is_wary=True)
        self._must_recover = False
        await self.flush()

    async def _finish(self, restore: Restore, steps: Sequence[Change], *, is_wary: bool) -> None:
        def finish(db: Db) -> None:
            checkpoints.finish_restore(db, restore)
            if restore.kind == "apply" and (made := worktrees.at(db, restore.outcome["from"])):
                worktrees.update(db, made.id, applied=restore.subject)

        def take(some: Sequence[Change], *, is_wary: bool) -> None:
            restoring.carry_out(self._objects, some, is_wary=is_wary)

        if self.open:
            self.open.written |= {step.path: restore.asker for step in steps}
            self.open.idle_since_ns = 0
        try:
            await self.in_thread(partial(take, steps, is_wary=is_wary))
        except (restoring.Stuck, Gone) as error:
            outcome = "Nothing was changed."
            try:
                await self.in_thread(partial(take, [s.reversed() for s in steps], is_wary=False))
            except (restoring.Stuck, Gone) as worse:
                outcome = f"Some files could not be put as they were, since {worse}."
            await self._site.store.write(FINISH, lambda db: checkpoints.drop_restore(db, restore))
            raise Refusal("conflict", "restore_failed", f"{error}. {outcome}") from None
        await self._site.store.write(FINISH, finish)

    async def _recover(self) -> None:
        """Take up what the last daemon left, or what a fault cut short."""

        def read(db: Db) -> tuple[list[Span], list[Restore]]:
            where = db, self._workspace
            return checkpoints.open_spans(*where), checkpoints.begun_restores(*where)

        async def changes(digest: str) -> list[Change]:
            with suppress(Gone):
                return await self.in_thread(partial(trees.get_changes, self._objects, digest))
            return []

        if not self._must_recover:
            return
        with self._site.in_use():
            spans, begun = await self._site.store.read(read)
            if spans and not self.open:
                beside = {each.path: each.before for each in await changes(spans[0].changes)}
                ran = {writer for span in spans for writer in span.writers}
                self.open = Open(spans[0].id, Scope(*spans[0].scope), spans, {}, beside, ran=ran)
                self.open.idle_since_ns = self._site.last_heartbeat_ns
                self._site.introduce(self)
            for restore in begun:
                try:
                    await self._finish(restore, await changes(restore.steps), is_wary=False)
                except Refusal as refusal:
                    if not refusal.is_final:
                        raise
                    log.warning("A cut %s was given up: %s", restore.kind, refusal)
            await self.flush()
        self._must_recover = False


def _times(change: Change) -> attribution.Times:
    """For what has gone, its folder's. One that lies ahead is from another machine's clock."""
    for path in (change.path, *folders.above(change.path)):
        with suppress(OSError):
            found = os.lstat(path)
            return attribution.Times(
                found.st_mtime_ns, found.st_ctime_ns * (found.st_ctime_ns <= time.time_ns())
            )
    return attribution.Times(0, 0)
