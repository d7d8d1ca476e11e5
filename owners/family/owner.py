"""The family's loop. Every change to who belongs where is decided here, one at a time."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import trio
from attrs import Factory, define, evolve, frozen

from owners.common.bus import Bus
from owners.common.mailbox import Message, NotDelivered, Promise
from owners.common.refusal import Refusal, being_deleted, busy, closed, draining
from owners.family import creation, deletion, moves
from owners.family.creation import ChildSession, ForkSession, Order
from owners.family.deletion import Close, Delete, Deletion
from owners.family.registry import Activate, Registry
from owners.family.sweeper import Sweeper
from owners.runtime.handle import Runtime
from owners.session.actor.loop import Actor
from owners.session.actor.messages import Arrival, FollowMove, Reserve
from owners.session.actor.surroundings import Surroundings
from owners.session.turn.run import CLOSED
from store.crash import Boundary
from store.database import Db, StorageError
from store.rows import Reason
from store.tables.conversation import Session
from store.tables.operations import Creation

T = TypeVar("T")


@frozen
class Create(Message[Creation]):
    order: Order


@define
class Relocation:
    """Every session here has the new workspace stored as its desired one."""

    applied: list[str] = Factory(list)
    deferred: list[str] = Factory(list)
    warnings: list[Reason] = Factory(list)


@frozen
class Move(Message[Relocation]):
    session_id: str
    etag: str
    family_revision: str
    destination: str


@frozen
class _CommitMove(Message[list[str]]):
    move: Move


class Membership:
    def __init__(
        self,
        registry: Registry,
        runtime: Runtime,
        bus: Bus,
        sweeper: Sweeper,
        workers: trio.Nursery,
        around: Surroundings,
    ) -> None:
        self._registry, self._runtime, self._bus = registry, runtime, bus
        self._sweeper, self._workers, self._around = sweeper, workers, around

    async def serve(self) -> NoReturn:
        await self._registry.mailbox.serve(self._handle)

    async def _handle(self, message: Message[Any]) -> object:
        match message:
            case Activate():
                return await self._registry.activate(message)
            case Create(order):
                return await self._create(order)
            case Move(session_id):
                self._require_available(session_id)
                actor = await self._registry.activate(Activate(session_id))
                return self._in_worker(partial(self._move, actor, message))
            case _CommitMove(move):
                return await self._commit_move(move)
            case Close(session_id):
                await self._close(session_id)
                return None
            case Delete():
                return await self._begin_deletion(message)
        raise TypeError(message)

    def _in_worker(self, work: Callable[[], Awaitable[T]]) -> Promise[T]:
        promise = Promise[T]()
        self._workers.start_soon(promise.keep, work)
        return promise

    def _require_available(self, *session_ids: str) -> None:
        if self._registry.draining:
            raise draining()
        if self._registry.fenced.intersection(session_ids):
            raise being_deleted()

    async def _create(self, order: Order) -> Creation:
        parent_id = order.intent.parent_id if isinstance(order.intent, ChildSession) else None
        source_id = (
            order.intent.source_session_id if isinstance(order.intent, ForkSession) else None
        )
        try:
            self._require_available(*filter(None, (parent_id, source_id)))
        except Refusal as refusal:
            order = evolve(order, finding=refusal)
        now, may_exist = self._runtime.clock(), False
        try:
            decision = await self._runtime.ledger.write(
                creation.CREATE, lambda db: creation.decide(db, order, self._runtime.pastes, now)
            )
            may_exist = decision.problem is None and decision.deleted_at is None
            return decision
        except StorageError as error:
            may_exist = error.maybe_committed
            raise
        finally:
            if may_exist:
                self._bus.invalidate(order.session_id, *filter(None, [parent_id]))
            if may_exist and parent_id:
                self._registry.refresh(parent_id)
                self._registry.wake(order.session_id)

    async def _move(self, actor: Actor, move: Move) -> Relocation:
        try:
            await actor.mailbox.ask(Reserve(move.etag))
        except NotDelivered:
            await actor.exited.wait()  # so that the caller's next try finds a successor
            raise
        try:
            moved = await self._registry.mailbox.report(_CommitMove(move))
        finally:
            actor.refresh()
            actor.release()
        arrivals = dict.fromkeys(moved, Arrival(applied=True))

        async def follow(member: Actor) -> None:
            try:
                arrivals[member.id] = await member.mailbox.ask(FollowMove())
            except (Refusal, StorageError) as error:
                warning = Reason("move_not_applied", f"{member.id} will follow later: {error}")
                arrivals[member.id] = Arrival(applied=False, warning=warning)

        async with trio.open_nursery() as nursery:
            for member_id in self._registry.actors.keys() & moved:
                nursery.start_soon(follow, self._registry.actors[member_id])
        return Relocation(
            [member_id for member_id in moved if arrivals[member_id].applied],
            [member_id for member_id in moved if not arrivals[member_id].applied],
            [arrival.warning for arrival in arrivals.values() if arrival.warning],
        )

    async def _rewrite(self, boundary: Boundary, job: Callable[[Db], list[str]]) -> list[str]:
        """Commit a change to several sessions, and tell them. If it is in doubt, tell everyone."""
        changed: list[str] = []
        try:
            changed = await self._runtime.ledger.write(boundary, job)
            return changed
        except StorageError as error:
            changed = list(self._registry.actors) if error.maybe_committed else []
            raise
        finally:
            self._registry.refresh(*changed)
            if changed:
                self._bus.invalidate(*changed)

    async def _commit_move(self, move: Move) -> list[str]:
        self._require_available(move.session_id)
        # No actor can start, and no fence can go up, while this loop waits.
        live, fenced = set(self._registry.actors), set(self._registry.fenced)

        def decide(db: Db) -> list[str]:
            seen = move.etag, move.family_revision
            moved = moves.decide(db, move.session_id, *seen, move.destination, live)
            if fenced.intersection(moved):
                raise being_deleted()
            return moved

        return await self._rewrite(moves.DECIDE, decide)

    async def _close(self, session_id: str) -> None:
        now = self._runtime.clock()
        members = await self._rewrite(
            deletion.CLOSE, lambda db: deletion.close(db, session_id, now)
        )
        for member_id in self._registry.actors.keys() & members:
            self._registry.actors[member_id].stop(CLOSED, closed)

    async def _begin_deletion(self, request: Delete) -> Promise[Deletion]:
        members = await self._runtime.ledger.read(lambda db: deletion.capture(db, request))
        self._require_available(*(member.id for member in members))
        actor = self._registry.actors.get(request.session_id)
        if actor and actor.is_busy and not request.subtree:
            raise busy()
        deletion.fence(self._registry, members)
        return self._in_worker(partial(self._delete, members))

    async def _delete(self, members: Sequence[Session]) -> Deletion:
        try:
            return await deletion.delete_fenced(
                self._registry, self._runtime, self._around, members
            )
        finally:
            if parent_id := members[-1].parent_id:
                self._registry.wake(parent_id)
            self._bus.invalidate(*(member.id for member in members), *filter(None, [parent_id]))
            self._sweeper.hurry()
