"""Turning due jobs into prompts.

A prompt commits together with its job's removal or next time, so a crash can neither lose nor
repeat it. Every decision is made inside that transaction; the look before it only saves writes.
"""

import logging
import math
from functools import partial

import trio
from attrs import evolve

from owners.common.identity import new_id, timestamp
from owners.common.refusal import Refusal
from owners.extensions.schedule import jobs
from owners.extensions.schedule.jobs import Job
from owners.family.extensions import Host, Post
from store.crash import Boundary
from store.database import Db, StorageError
from store.tables import conversation, inbox, listing
from store.tables.inbox import Letter

log = logging.getLogger(__name__)

# Trio's clock stands still in a suspend, and knows nothing of the wall clock being set.
LOOK_SECONDS = 5.0

FIRE = Boundary("schedule.fire")


def following(due_at: int, every_ms: int, now: int) -> int:
    """The next beat of the job's own rhythm that is at least half an interval away.

    So a daily job keeps its hour, and a run that was late is not followed at once by another.
    """
    return due_at + ((now + every_ms // 2 - due_at) // every_ms + 1) * every_ms


def _letter(job: Job, now: int) -> Letter:
    rhythm = f"every {job.every_seconds} s" if job.every_seconds else "once"
    heading = f"[Scheduled prompt: job {job.id}, {rhythm}. It is now {timestamp(now)}.]"
    model_text = f"{heading}\n{job.prompt}"
    letter = Letter(new_id(), job.session_id, "schedule", job.prompt, model_text=model_text)
    return evolve(letter, is_prompt=True, is_self_made=job.by_agent)


def _skips(db: Db, job: Job) -> bool:
    if job.kind == "heartbeat":
        return bool(listing.outstanding(db, [job.session_id]))
    return job.kind == "recurring" and bool(job.letter_id and inbox.find(db, job.letter_id))


class Clock:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._woken = trio.Event()
        self._stuck: set[str] = set()
        """The jobs whose last try failed. Each is tried at every look, but logged only once."""

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        while True:
            self._woken = trio.Event()
            ready, pause = await self._host.ledger.read(self._look)
            self._stuck &= ready.keys()
            for job_id, session_id in ready.items():
                await self._try(job_id, session_id)
            with trio.move_on_after(pause):
                await self._woken.wait()

    def _look(self, db: Db) -> tuple[dict[str, str], float]:
        """The session of each job to try, and the seconds until the next look.

        Only a job that is not yet due shortens those, so one that is stuck cannot make us spin.
        """
        now = self._host.clock()
        found, soonest = jobs.needing_attention(db, now), jobs.soonest_after(db, now)
        listening = {id for id in set(found.values()) if self._is_listening(db, id)}
        ready = {job_id: id for job_id, id in found.items() if id in listening}
        if soonest is None:
            return ready, LOOK_SECONDS if found else math.inf
        return ready, min((soonest - now) / 1000, LOOK_SECONDS)

    def _is_listening(self, db: Db, session_id: str) -> bool:
        session = conversation.get_session(db, session_id)
        return not session.closed and self._host.is_enabled("schedule", session)

    async def _try(self, job_id: str, session_id: str) -> None:
        try:
            await self._host.deliver(FIRE, partial(self._fire, job_id))
        except (Refusal, StorageError) as error:
            if job_id not in self._stuck:
                log.warning("Scheduled job %s must wait: %s", job_id, error)
            self._stuck.add(job_id)
        else:
            self._stuck.discard(job_id)
            self._host.changed(jobs.url(session_id), lambda session: session.id == session_id)

    def _fire(self, job_id: str, db: Db, post: Post) -> None:
        job, now = jobs.find(db, job_id), self._host.clock()
        if job is None or not self._is_listening(db, job.session_id):
            return
        if now < job.armed_at:  # how long it has waited is lost, so its wait begins again
            next_at = now + job.next_at - job.armed_at
            jobs.replace(db, job, evolve(job, next_at=next_at, armed_at=now), now)
        elif job.next_at <= now:
            letter_id = job.letter_id
            if not _skips(db, job):
                post(letter := _letter(job, now))
                letter_id = letter.id
            if job.every_seconds is None:
                jobs.remove(db, job)
            else:
                next_at = following(job.next_at, job.every_seconds * 1000, now)
                rearmed = evolve(job, next_at=next_at, armed_at=now, letter_id=letter_id)
                jobs.replace(db, job, rearmed, now)
