"""Storing what a run reports as it goes. This is part of the actor, and runs in its task."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from owners.common.mailbox import Message
from owners.session.actor import messages
from owners.session.actor.mirror import Mirror
from owners.session.records import accounting, approvals, journal, mail
from owners.session.records.change import Change, changed
from owners.session.turn.run import Run
from store.crash import Boundary
from store.database import Db
from store.tables.approvals import Approval


async def record(mirror: Mirror, run: Run, report: Message[Any]) -> object:
    turn_id = mirror.open_turn.id if mirror.open_turn else None
    match report:
        case messages.RecordRequest():
            await mirror.commit(accounting.RECORD_REQUEST, mirror.job(accounting.store, report))
        case messages.RecordReply():
            job = mirror.job(_record_reply, turn_id, report)
            return (await mirror.commit(journal.RECORD_REPLY, job)).entries
        case messages.RecordResult(result, pictures):
            job = mirror.job(journal.record_result, turn_id, result, pictures)
            return (await mirror.commit(journal.RECORD_RESULT, job)).entries
        case messages.RecordCompaction(entry, observation):
            job = mirror.job(journal.record, turn_id, [entry])
            change = await mirror.commit(journal.RECORD_COMPACTION, job)
            run.live.compacted(observation)
            return change.entries
        case messages.RecordNote(note):
            await mirror.commit(mail.NOTE, mirror.job(journal.record, turn_id, [note]))
        case messages.SetPause(pause):
            await _pause(mirror, run, journal.PAUSE, mirror.job(journal.set_pause, turn_id, pause))
        case messages.RequestApproval(approval):
            job = mirror.job(approvals.request, run.id, approval)
            await _pause(mirror, run, approvals.REQUEST, job)
        case messages.SettleApproval(approval_id):
            job_with_answer = mirror.job(_settle, run.id, approval_id)
            settled, change = await mirror.write(approvals.SETTLE, job_with_answer)
            mirror.adopt(change)
            return settled
        case _:
            raise TypeError(report)
    return None


def _record_reply(
    db: Db, session_id: str, turn_id: str, report: messages.RecordReply, now: int
) -> Change:
    accounting.add(db, session_id, report.request)
    return evolve(journal.record(db, session_id, turn_id, report.reply, now), ends_draft=True)


def _settle(
    db: Db, session_id: str, turn_id: str, approval_id: str, now: int
) -> tuple[Approval, Change]:
    return approvals.settle(db, turn_id, approval_id, now), changed(db, session_id)


async def _pause(mirror: Mirror, run: Run, boundary: Boundary, job: Callable[[Db], Change]) -> None:
    """An interrupt may have been acknowledged while the request to pause was on its way."""
    why = run.why_stopping
    is_interrupted = run.stopping.is_set() and why is not journal.DAEMON_STOPPED

    def pause(db: Db) -> Change:
        change = job(db)
        if is_interrupted:
            journal.interrupt_pause(db, change.session.id, why)
        return change

    await mirror.commit(boundary, pause)
