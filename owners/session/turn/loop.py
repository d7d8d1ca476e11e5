"""A turn: ask the model, run the tools that it calls, and go round until it calls none."""

from collections.abc import Sequence

from attrs import evolve

from owners.common.identity import timestamp
from owners.common.pictures import BadImage
from owners.common.refusal import Refusal
from owners.runtime.models.decoding import REFUSED
from owners.runtime.models.events import Failure
from owners.runtime.models.failures import RETRY_WAIT_SECONDS_MAX
from owners.runtime.models.projection import parse_arguments
from owners.session.actor.messages import (
    Blocked,
    Consume,
    End,
    RecordReply,
    RecordResult,
    SetPause,
    Suspend,
)
from owners.session.actor.surroundings import Caller
from owners.session.live.draft import Draft
from owners.session.records import notes, policy
from owners.session.records.journal import DAEMON_STOPPED, Ending, unanswered_calls
from owners.session.turn import asking, compactor
from owners.session.turn.approvals import Gatekeeper
from owners.session.turn.compactor import Compactor
from owners.session.turn.run import CLOCK_CHECK_SECONDS, Run
from owners.tools.declaration import ToolResult
from owners.workspace.kernel.handle import Kernel
from store.database import StorageError
from store.rows import Reason
from store.tables import environments
from store.tables.approvals import Approval
from store.tables.conversation import Detail, Entry
from store.tables.operations import Pause

OVERFLOWS_IN_A_ROW_MAX = 8  # each about halves the request, and some errors name no window
PAUSE_SECONDS_MAX = 32 * 24 * 3600.0
PREPARE_AGAIN_SECONDS = 1.0


class Turn:
    def __init__(self, run: Run, kernel: Kernel, caller: Caller, pause: Pause | None) -> None:
        """With a `pause`, this takes up a turn that was stored as waiting."""
        self._run, self._kernel, self._caller = run, kernel, caller
        self._pause, self._is_open = pause, pause is not None
        self._gate = kernel.toolbox.gate = Gatekeeper(run, kernel, caller)
        self._overflows = 0
        self._prompt_was_cut = False
        caller.letters_read = frozenset()

    async def take(self) -> None:
        if self._pause and (approval_id := self._pause.approval_id):
            outcome = await self._act_on(await self._gate.wait(approval_id, self._run.stopping))
        else:
            outcome = self._pause or await self._work()
        while isinstance(outcome, Pause):
            await self._sit_out(outcome)
            if self._run.why_stopping is DAEMON_STOPPED:
                return await self._run.report(Suspend())
            await self._run.report(SetPause(None))
            outcome = await self._work()
        return await self._run.report(End(outcome) if isinstance(outcome, Ending) else outcome)

    async def _act_on(self, answered: Approval) -> Ending | Pause | Blocked | Suspend:
        """After a reboot, the workspace or the provider may come back later than the answer."""
        while isinstance(outcome := await self._work(answered), Blocked):
            if self._run.runtime.clock() >= answered.expires_at:
                break
            self._run.live.enter("preparing", outcome.reason)
            await self._run.sleep(PREPARE_AGAIN_SECONDS)
        return outcome

    async def _work(self, answered: Approval | None = None) -> Ending | Pause | Blocked | Suspend:
        tools = self._kernel.toolbox
        try:
            context = await self._run.unless_interrupted(lambda: compactor.load(self._run, tools))
        except Refusal as refusal:
            return Blocked(Reason(refusal.problem.code, refusal.problem.detail))
        except StorageError as error:
            return Blocked(Reason(error.code, str(error)))
        if context is None:
            is_kept = answered and self._run.why_stopping is DAEMON_STOPPED
            return Suspend() if is_kept else self._interrupted()
        outcome: Ending | Pause | Blocked | Suspend | None = None
        if answered:
            outcome = await self._run_calls(unanswered_calls(context.transcript), context, answered)
        while outcome is None:
            outcome = await self._step(context)
        return outcome

    async def _held_back(self, context: Compactor) -> Reason | None:
        """Why the turn should not open yet, if so."""
        run, own_id = self._run, self._caller.session_id
        why = await asking.obstacle(run, context.asker.prepared.target, is_step=True)
        if why is None:
            return None
        waits = await run.read(lambda db: policy.holds_back(db, own_id, why))
        return why if waits else None

    async def _step(self, context: Compactor) -> Ending | Pause | Blocked | Suspend | None:
        if not self._is_open and (why := await self._held_back(context)):
            return Blocked(why)
        await self._consume(context)
        if not self._is_open or self._run.stopping.is_set():  # or its inputs were withdrawn
            return self._interrupted()
        if await context.compact_if_nearly_full():
            await self._consume(context)

        answer = await context.ask(context.question())
        if isinstance(answer.result, Failure):
            return await self._recover(context, answer.result, answer.draft)
        self._overflows, is_whole = 0, answer.result is not None
        producer = context.asker.prepared.target.identity
        reply = answer.draft.entries(with_calls=is_whole, producer=producer) if answer.draft else []
        if answer.result is None:
            return self._interrupted(reply)
        if answer.was_cut:
            self._prompt_was_cut = True
        if answer.unstored is None:
            warning = notes.PROMPT_CUT if self._prompt_was_cut else None
            return Ending("completed", answer.result.cut_short or warning, reply)

        context.transcript += await self._run.report(RecordReply(reply, answer.unstored))
        calls = [entry for entry in reply if entry.kind == "tool_call"]
        return await self._run_calls(calls, context)

    async def _run_calls(
        self, calls: Sequence[Entry], context: Compactor, answered: Approval | None = None
    ) -> Ending | Suspend | None:
        """`answered` is what the first was waiting for, when the last daemon stopped."""
        for call in calls:
            if self._run.stopping.is_set():
                return self._interrupted()
            result, answered = await self._call(call, context, answered), None
            if self._gate.is_suspended:
                return Suspend()
            context.transcript += await self._run.report(result)
        return None

    def _interrupted(self, reply: Sequence[Entry] = ()) -> Ending:
        return Ending("interrupted", self._run.why_stopping, reply)

    async def _consume(self, context: Compactor) -> None:
        warnings = context.asker.prepared.composition.warnings()
        due = notes.due(
            context.transcript, self._kernel.instance_id, warnings, self._prompt_was_cut
        )
        consumed = await self._run.report(Consume(due, self._caller.letters_read))
        context.transcript += consumed
        self._is_open |= bool(consumed)

    async def _recover(
        self, context: Compactor, failure: Failure, draft: Draft | None
    ) -> Ending | Pause | None:
        """What to do about a failure that simply trying again will not mend."""
        was_stopped = failure.overflow or failure.reason.code == REFUSED
        last_words = draft.disowned() if draft and was_stopped else []
        if failure.window_tokens and context.fits_once_window_is(failure.window_tokens):
            self._run.live.retrying(2, failure.reason, 0)
            return None
        if failure.overflow and context.strategy and self._overflows < OVERFLOWS_IN_A_ROW_MAX:
            self._overflows += 1
            self._run.live.retrying(self._overflows + 1, failure.reason, 0)
            outcome = await context.compact("overflow")
            if outcome.observation or (self._overflows == 1 and not outcome.failure):
                return None
            failure = outcome.failure or failure
        if self._run.stopping.is_set():
            return self._interrupted()
        if (
            not (failure.retryable and failure.retry_after)
            or failure.retry_after <= RETRY_WAIT_SECONDS_MAX
        ):
            return Ending("failed", failure.reason, last_words)
        wait_ms = round(min(failure.retry_after, PAUSE_SECONDS_MAX) * 1000)
        until = self._run.runtime.clock() + wait_ms
        detail = f"Waiting until {timestamp(until)}. {failure.reason.detail}"
        pause = Pause(Reason("usage_limit", detail), until)
        await self._run.report(SetPause(pause))
        self._run.live.retrying(2, pause.reason, wait_ms / 1000)
        return pause

    async def _sit_out(self, pause: Pause) -> None:
        self._run.live.enter("generating", pause.reason)
        while not self._run.stopping.is_set():
            if (left_ms := pause.until - self._run.runtime.clock()) <= 0:
                return
            await self._run.sleep(min(left_ms / 1000, CLOCK_CHECK_SECONDS))

    async def _call(
        self, entry: Entry, context: Compactor, answered: Approval | None
    ) -> RecordResult:
        call, run, read_before = entry.detail.call, self._run, self._caller.letters_read
        assert call is not None
        try:
            arguments = parse_arguments(entry.text)
        except ValueError as error:
            result = ToolResult("error", f"Not run: the arguments are cut or invalid ({error}).")
        else:
            if self._kernel.instance_id is None:
                own_id = self._caller.session_id
                self._kernel.environment = await run.read(lambda db: environments.find(db, own_id))
            run.live.running(call)
            # Not cancelled but told to stop, so that it can hand back its output so far.
            result = await (
                self._gate.conclude(answered)
                if answered
                else self._kernel.toolbox.run(call.name, arguments, run.stopping)
            )
        pictures, edge_max = [], context.asker.prepared.target.image_edge
        for data in result.images:
            try:
                pictures.append(await run.runtime.examine(data, edge_max))
            except BadImage as bad:
                # Where the image was all that it did. Otherwise the model might repeat the call.
                status = "error" if call.name == "read" else result.status
                result = evolve(result, status=status, output=f"{result.output}\nThe image {bad}.")
        if result.status != "ok":  # a cell that failed may never have shown what it collected
            self._caller.letters_read = read_before
        shown = tuple(picture.attachment for picture in pictures)
        detail = Detail(call, result.status, result.trace, result.kernel_id, images=shown)
        return RecordResult(Entry("tool_result", result.output, detail), pictures)
