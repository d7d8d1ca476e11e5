"""The way in to every session, for HTTP handlers and for agents' tools alike.

These methods run in the caller's task. They make the slow checks there, so that no owner's loop
ever waits on a workspace, and hand the finding to the owner that decides.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio
from attrs import evolve

from owners.common.bus import Bus
from owners.common.mailbox import Message, NotDelivered
from owners.common.refusal import Refusal, being_deleted, invalid
from owners.common.shapes import Json
from owners.family import creation
from owners.family.creation import NewSession, Order, Resolved
from owners.family.extensions import Extension, Hosting
from owners.family.owner import Create, Membership, Move, Relocation
from owners.family.registry import Activate, Registry
from owners.family.sweeper import Sweeper
from owners.family.tools import AgentTools
from owners.runtime import reconfiguration
from owners.runtime.composition.loaded import Expansion
from owners.runtime.handle import Runtime
from owners.session import views
from owners.session.actor.loop import Actor
from owners.session.actor.messages import Admit, Capture, Edit, SetEnvironment
from owners.session.actor.surroundings import Caller
from owners.session.live.spool import Spool
from owners.session.live.state import dormant_summary
from owners.session.records import approvals, configuration, inputs, journal, mail, policy
from owners.session.records.change import Posted, require_session
from owners.session.records.submissions import Intake, Submission, expanded, take_in
from owners.settings.handle import PatchSettings, ReadSettings
from owners.tools.declaration import Tool
from owners.tools.policy import unknown_tool
from owners.workspace.kernel.launch import without_secrets
from store.database import Db, StorageError
from store.tables import conversation, inbox, operations
from store.tables.approvals import Approval, State
from store.tables.conversation import Session
from store.tables.operations import Creation, Receipt

T = TypeVar("T")
log = logging.getLogger(__name__)

DELIVERY_TRIES_MAX = 3


async def _or_refusal(check: Awaitable[T]) -> T | Refusal:
    try:
        return await check
    except Refusal as refusal:
        return refusal
    except StorageError as error:
        return Refusal(503, error.code, str(error))


class Family:
    def __init__(
        self,
        runtime: Runtime,
        bus: Bus,
        nursery: trio.Nursery,
        extensions: Sequence[type[Extension]],
    ) -> None:
        self.ledger = runtime.ledger
        self._runtime, self._bus = runtime, bus
        self._registry = Registry(runtime, bus, nursery, self)
        self.mailbox = self._registry.mailbox
        self.hosting = Hosting(extensions, runtime, self._registry, self.announce)

    async def ask(self, session_id: str, message: Message[T]) -> T:
        return await self._deliver(session_id, lambda actor: actor.mailbox.ask(message))

    async def create(self, order: Order) -> Creation:
        if isinstance(order.intent, NewSession):
            order = evolve(order, finding=await _or_refusal(self._resolve(order.intent)))
        return await self.mailbox.ask(Create(order))

    async def admit(self, session_id: str, input_id: str, submission: Submission) -> Receipt:
        async def prepare(image_edge: int | None) -> Intake:
            work = partial(
                take_in, submission, session_id, input_id, self._runtime.pastes, image_edge
            )
            return await self._runtime.decode(work) if submission.is_bulky else work()

        async def admit(actor: Actor) -> Receipt:
            intake = await prepare(self._runtime.image_edge(actor.session))
            if submission.kind in ("skill", "command"):
                expansion = self._expand(actor.session, input_id, submission)
                intake = expanded(intake, await _or_refusal(expansion))
            obstacle = await _or_refusal(self._runtime.check(actor.session))
            return await actor.mailbox.ask(Admit(input_id, intake, obstacle))

        try:
            return await self._deliver(session_id, admit)
        except Refusal as refusal:
            if refusal.problem.code not in ("session_not_found", "session_deleting"):
                raise
        # There is no actor to ask, but a known ID has its answer all the same.
        intake, now = await prepare(None), self._runtime.clock()
        in_flux = Refusal(503, "owner_unavailable", "The session is not ready for input. Retry.")
        obstacle = being_deleted() if session_id in self._registry.fenced else in_flux
        receipt = await self.ledger.write(
            inputs.ADMIT,
            lambda db: inputs.admit(db, session_id, input_id, intake, obstacle, now),
        )
        assert isinstance(receipt, Receipt)
        return receipt

    async def _expand(self, session: Session, input_id: str, sent: Submission) -> Expansion:
        if await self.ledger.read(lambda db: operations.find_receipt(db, input_id)):
            return Expansion("", "")  # it has its decision, and waits for no server to repeat it
        composer = self._runtime.composer
        if sent.kind == "command":
            return await composer.expand_command(session, sent.command_id, sent.arguments)
        return await composer.expand_skill(
            session, sent.candidate_id, sent.catalog_revision, sent.arguments
        )

    async def change_settings(self, request: PatchSettings) -> reconfiguration.Saved:
        if request.group == "policy":
            self._require_real_tools(request.patch)
        saved = await reconfiguration.change(self._runtime, request)
        if saved.composition_changed:
            for actor in self._registry.actors.values():
                actor.live.invalidate("catalog")
            if overdue := self._runtime.composer.overdue:
                self._bus.invalidate(*overdue)
        return saved

    async def edit(self, session_id: str, etag: str, patch: Json) -> None:
        settings = self._runtime.settings
        snapshot = (
            await settings.mailbox.ask(ReadSettings())
            if "provider_profile" in patch
            else settings.latest
        )
        await self.ask(session_id, Edit(etag, patch, snapshot.groups.providers))

    async def move(self, session_id: str, etag: str, family_revision: str, to: str) -> Relocation:
        destination = await self._runtime.resolve_workspace(to)
        move = Move(session_id, etag, family_revision, destination)
        for _ in range(DELIVERY_TRIES_MAX - 1):
            with suppress(NotDelivered):
                return await self.mailbox.ask(move)
        return await self.mailbox.ask(move)

    async def visit(self, session_id: str, visit_id: str) -> int:
        now = self._runtime.clock()

        def visit(db: Db) -> int:
            return configuration.visit(db, _visitable(db, session_id, now), visit_id, now)

        opens = await self.ledger.write(configuration.VISIT, visit)
        self._registry.refresh(session_id)
        self._bus.invalidate(session_id)
        return opens

    async def escapes_budget(self, parent_id: str, model: str) -> bool:
        """Whether a child on this other model would spend dollars that a budget cannot count."""
        line, parent = await self.ledger.read(
            lambda db: (policy.lineage(db, parent_id), require_session(db, parent_id))
        )
        return (
            model != parent.model
            and policy.counts_dollars(line, self._runtime.settings.latest.groups.policy)
            and not await self._runtime.knows_price(evolve(parent, model=model))
        )

    async def edit_policy(self, session_id: str, etag: str, patch: Json) -> policy.Lineage:
        """A running turn meets it at its next step or call."""
        self._require_real_tools(patch)
        job = partial(policy.edit, session_id=session_id, seen_etag=etag, patch=patch)
        line = await self.ledger.write(policy.EDIT, job)
        self._registry.refresh(session_id)
        return line

    def _require_real_tools(self, policy_patch: Json) -> None:
        denied = (policy_patch.get("approvals") or {}).get("deny") or []
        if why := unknown_tool(denied, self._runtime.composer.tool_names):
            raise invalid(f"Nothing was saved: {why}.")

    async def answer(self, approval_id: str, state: State, note: str | None) -> Approval:
        asked = await self.ledger.read(lambda db: approvals.require(db, approval_id))
        note, now = note and self.redact(note), self._runtime.clock()
        try:
            approval = await self.ledger.write(
                approvals.ANSWER, lambda db: approvals.answer(db, approval_id, state, note, now)
            )
        finally:
            self._registry.wake(asked.session_id)
        if approval.state != state:
            detail = f"This approval is already {approval.state}."
            raise Refusal(409, "approval_closed", detail)
        return approval

    async def set_environment(self, session_id: str, variables: Mapping[str, str]) -> int:
        """Returns how many were kept. Whatever looks like a credential is never stored."""
        kept = without_secrets(variables, self._runtime.secrets())
        await self.ask(session_id, SetEnvironment(kept))
        return len(kept)

    async def send(self, sender_id: str, receiver_id: str, text: str, *, interim: bool) -> None:
        job = partial(
            mail.send, sender_id=sender_id, receiver_id=receiver_id, text=text, interim=interim
        )
        try:
            self.announce(await self.ledger.write(mail.SEND, job))
        except StorageError:
            self._registry.wake(receiver_id)  # the letter may be there even so
            raise
        finally:
            self._registry.refresh(sender_id)  # which may have paid its debt

    def redact(self, text: str) -> str:
        """For what one agent gives another. A cell may have read a secret without showing it."""
        return self._runtime.redact(text)

    def summary(self, session: Session) -> Json:
        """The live part of a row in a list. It starts no actor."""
        actor = self._registry.actors.get(session.id)
        return actor.live.summary() if actor else dormant_summary(session)

    async def drain(self) -> None:
        """Admit nothing more, end every turn, and wait for every actor to exit."""
        self.hosting.working.cancel()
        await self._registry.drain()

    def tools_for(self, caller: Caller) -> Sequence[Tool]:
        return AgentTools(self, caller).tools()

    def announce(self, posted: Posted) -> None:
        letter = posted.letter
        self._registry.wake(letter.session_id)
        if letter.mail:
            metadata = views.delivery(letter.mail, letter.session_id, letter.text)
            self._bus.mail(metadata, *filter(None, [posted.sender, posted.receiver]))

    async def _resolve(self, intent: NewSession) -> Resolved:
        workspace = await self._runtime.resolve_workspace(intent.workspace)
        settings = await self._runtime.settings.mailbox.ask(ReadSettings())
        return creation.resolve(intent, workspace, settings.groups.providers)

    async def _deliver(self, session_id: str, send: Callable[[Actor], Awaitable[T]]) -> T:
        for _ in range(DELIVERY_TRIES_MAX - 1):
            actor = self._registry.open_actor(session_id) or await self.mailbox.ask(
                Activate(session_id)
            )
            try:
                return await send(actor)
            except NotDelivered:
                await actor.exited.wait()
        return await send(await self.mailbox.ask(Activate(session_id)))

    async def _resume(self, session_ids: Sequence[str]) -> None:
        for session_id in session_ids:  # one at a time, not in a stampede
            if isinstance(await _or_refusal(self.ask(session_id, Capture())), Refusal):
                self._registry.wake(session_id)


def _visitable(db: Db, session_id: str, now: int) -> Session:
    if (decided := creation.known_creation(db, session_id, now)) and decided.deleted_at:
        raise creation.refusal_of(decided)
    return require_session(db, session_id)


def _recover(db: Db, now: int) -> tuple[list[Session], list[str]]:
    """Close the turns that the last daemon left. Returns their sessions, and those with work."""
    if abandoned := journal.abandon_running_turns(db, now):
        log.warning("Marking %d unfinished turn(s) as abandoned", len(abandoned))
    with_work = (
        *(paused.session_id for paused in operations.running_turns(db)),
        *operations.sessions_with_waiting_inputs(db),
        *inbox.sessions_with_letters(db),
        *conversation.sessions_that_must_move(db),
    )
    return abandoned, list(dict.fromkeys(with_work))


async def run_family(
    runtime: Runtime,
    bus: Bus,
    spool: Spool,
    extensions: Sequence[type[Extension]],
    *,
    task_status: trio.TaskStatus[Family] = trio.TASK_STATUS_IGNORED,
) -> None:
    recover = partial(_recover, now=runtime.clock())
    abandoned, with_work = await runtime.ledger.write(journal.ABANDON, recover)
    for session in abandoned:
        runtime.notifier.turn_ended(session)
    async with trio.open_nursery() as nursery:
        family, sweeper = Family(runtime, bus, nursery, extensions), Sweeper(runtime, spool)
        nursery.start_soon(
            Membership(family._registry, runtime, bus, sweeper, nursery, family).serve
        )
        nursery.start_soon(family._resume, with_work)
        nursery.start_soon(sweeper.run)
        nursery.start_soon(family.hosting.run)
        task_status.started(family)
