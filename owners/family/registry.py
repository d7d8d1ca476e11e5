"""The live actors: starting them, waking them, and containing their faults."""

import logging

import trio
from attrs import frozen

from owners.common.bus import Bus
from owners.common.mailbox import Mailbox, Message
from owners.common.refusal import Refusal, being_deleted, draining
from owners.runtime.handle import Runtime
from owners.session.actor.loop import Actor
from owners.session.actor.surroundings import Surroundings
from owners.session.records.change import changed
from owners.session.records.journal import DAEMON_STOPPED
from store.database import StorageError

log = logging.getLogger(__name__)

ACTORS_MAX = 1024
FIRST_BACKOFF_SECONDS = 0.5
BACKOFF_SECONDS_MAX = 30.0


@frozen
class Activate(Message[Actor]):
    session_id: str
    has_news: bool = False


class Registry:
    """Part of the family owner, whose loop alone calls `activate`."""

    def __init__(
        self, runtime: Runtime, bus: Bus, nursery: trio.Nursery, around: Surroundings
    ) -> None:
        self.mailbox = Mailbox("family owner")
        self.actors: dict[str, Actor] = {}
        """Each stays here until it has exited, so a session never has two."""
        self.fenced: set[str] = set()
        """The sessions that are being deleted."""
        self.draining = False
        self._runtime, self._bus, self._nursery, self._around = runtime, bus, nursery, around
        self._backoffs: dict[str, float] = {}
        self._resting: set[str] = set()
        self._waking: set[str] = set()

    async def drain(self) -> None:
        self.draining = True
        actors = list(self.actors.values())
        for actor in actors:
            actor.stop(DAEMON_STOPPED, draining)
        for actor in actors:
            await actor.exited.wait()

    def open_actor(self, session_id: str) -> Actor | None:
        """What `activate` would answer at once, without the round trip."""
        return None if session_id in self.fenced else self.actors.get(session_id)

    def refresh(self, *session_ids: str | None) -> None:
        """Tell those that have an actor that their stored state has changed."""
        for session_id in session_ids:
            if actor := self.actors.get(session_id or ""):
                actor.refresh()

    def wake(self, session_id: str) -> None:
        """See that the session looks at its stored work, with no client there to retry."""
        if session_id in self.actors:
            self.refresh(session_id)
        elif session_id not in self._waking:
            self._waking.add(session_id)
            self._nursery.start_soon(self._keep_waking, session_id)

    async def _keep_waking(self, session_id: str) -> None:
        while session_id in self._waking and not self.draining:
            try:
                await self.mailbox.ask(Activate(session_id, has_news=True))
            except (Refusal, StorageError) as error:
                if isinstance(error, Refusal) and error.is_final:
                    self._waking.discard(session_id)
                else:
                    await trio.sleep(FIRST_BACKOFF_SECONDS)

    async def activate(self, request: Activate) -> Actor:
        if request.session_id in self.fenced:
            raise being_deleted(503)  # and a retry will learn how that ended
        actor = self.actors.get(request.session_id) or await self._start(request.session_id)
        if request.has_news:  # which may have come after `_start` had read the session
            self._waking.discard(actor.id)
            actor.refresh()
        return actor

    async def _start(self, session_id: str) -> Actor:
        if session_id in self._resting:
            detail = "The session keeps failing, and will restart shortly. daemon.log says why."
            raise Refusal(503, "session_restarting", detail)
        stored = await self._runtime.ledger.read(lambda db: changed(db, session_id))
        if self.draining:
            raise draining()
        crowded = len(self.actors) >= ACTORS_MAX
        if crowded and not any(actor.retire_if_idle() for actor in self.actors.values()):
            detail = f"{ACTORS_MAX} sessions are busy or watched. Retry when one is not."
            raise Refusal(503, "overloaded", detail)
        actor = Actor(stored, self._runtime, self._bus, self._around)
        self.actors[session_id] = actor
        self._nursery.start_soon(self._host, actor)
        return actor

    async def _host(self, actor: Actor) -> None:
        """The boundary that keeps one session's fault from the others."""
        started_at, backoff = trio.current_time(), self._backoffs.pop(actor.id, 0.0)
        try:
            await actor.run()
        except* Exception as failure:
            faults, bugs = failure.split(StorageError)
            why = faults.exceptions[0] if faults else "It is a bug."
            log.error("Session %s failed, and restarts. %s", actor.id, why, exc_info=bugs)
            if parent_id := actor.session.parent_id:  # a commit in doubt may hold its result
                self.wake(parent_id)
        else:
            if not actor.leaves_work:
                return
            backoff = 0.0
        finally:
            del self.actors[actor.id]
            actor.exited.set()
        if trio.current_time() - started_at > BACKOFF_SECONDS_MAX:
            backoff = 0.0
        self._backoffs[actor.id] = min(backoff * 2 or FIRST_BACKOFF_SECONDS, BACKOFF_SECONDS_MAX)
        if backoff:
            self._resting.add(actor.id)
            await trio.sleep(backoff)
            self._resting.remove(actor.id)
        self.wake(actor.id)
