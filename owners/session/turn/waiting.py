"""What a turn does when its provider fails: wait, turn to the fallback, or give up."""

from collections.abc import Sequence

from attrs import evolve

from owners.common.identity import timestamp
from owners.common.refusal import DETAIL_CHARS_MAX
from owners.runtime.models import outages
from owners.runtime.models.decoding import REFUSED
from owners.runtime.models.events import Failure
from owners.runtime.models.handle import Models
from owners.session.records import notes
from owners.session.turn import states
from owners.session.turn.asking import Asker
from owners.session.turn.run import Run
from owners.session.turn.states import Diverted, Failed, Paused, Ready
from owners.settings.handle import Settings
from store.rows import Reason
from store.tables.conversation import Entry, Session
from store.tables.operations import Pause

LOOK_AGAIN_SECONDS = 1.0

# No wait for the first profile would mend these, so a fallback's failure stands.
_FINAL = (REFUSED, "budget_exhausted", "budget_unpriced", "step_limit")


def _for_too_long(why: Reason, since: int) -> Failed:
    return Failed(Reason(why.code, f"{why.detail} It has been failing since {timestamp(since)}."))


def _of_outage(failure: Failure, since: int, now: int, end: int) -> Paused | Failed:
    if now >= end:
        return _for_too_long(failure.reason, since)
    own_ms = outages.wait_ms(now - since, was_paid_for=failure.was_paid_for)
    wait_ms = min(max(own_ms, round((failure.retry_after or 0) * 1000)), end - now)
    why = Reason("outage", f"Trying again until {timestamp(end)}. {failure.reason.detail}")
    return Paused(Pause("outage", why, now + wait_ms, since=since), wait_ms / 1000)


class Waiter:
    def __init__(self, run: Run, settings: Settings, models: Models, due: list[Entry]) -> None:
        """It adds to `due` what the transcript should be told."""
        self._run, self._settings, self._models, self._due = run, settings, models, due
        self._down_since, self._last_noted = 0, ""
        self._first: tuple[Failure, int, str] | None = None
        """While the fallback stands in: what the session's own target met, when, and which."""

    @property
    def is_diverted(self) -> bool:
        return self._first is not None

    def session_to_ask_for(self) -> Session:
        session = self._run.live.session
        if self._first and (other := self._models.fallback(session)):
            return other
        self._first = None
        return session

    def note_reply(self) -> None:
        self._down_since = 0

    async def after(
        self, asker: Asker, failure: Failure, last_words: Sequence[Entry]
    ) -> Paused | Diverted | Failed:
        """For a failure that quick retries and compaction have not mended."""
        (first, self._first), now = (self._first, None), self._run.clock()
        identity = asker.prepared.target.identity
        if first is None:
            is_outage = await asker.waits_out(failure)
        elif failure.reason.code in _FINAL:
            return Failed(failure.reason, last_words)
        else:
            failure, identity = _with_fallbacks(first[0], failure, now - first[1]), first[2]
            is_outage = failure.retryable and self._end(now) > now
        event = states.of_failure(failure, last_words, now)
        if is_outage and isinstance(event, Failed):
            since = self._down_since or now
            event = _of_outage(failure, since, now, self._end(since))
        is_passing = isinstance(event, Paused) or outages.may_pass(failure)
        if is_passing and not first and (other := self._models.fallback(self._run.live.session)):
            if other.provider_profile != self._last_noted:
                self._due.append(notes.diverted(other, failure.reason))
            self._first, self._last_noted = (failure, now, identity), other.provider_profile or ""
            self._run.live.retrying(2, failure.reason, 0)
            return Diverted()
        if isinstance(event, Paused):
            return evolve(event, pause=evolve(event.pause, identity=identity))
        return event

    async def wait(self, pause: Pause, *, is_taken_up: bool) -> Ready | Failed:
        """Until it is time, and this session's turn to ask; or until it has another to ask."""
        run, models, until = self._run, self._models, pause.until
        awaited, spare = pause.identity or models.identity(run.live.session), self._spare()
        self._down_since, is_outage = pause.since, pause.kind == "outage"
        if is_outage and is_taken_up:  # Or after a reboot all would ask at once.
            until = max(until, run.clock() + outages.wait_ms(0))
        while not run.stopping.is_set():
            if models.identity(run.live.session) not in (awaited, None) or self._spare() != spare:
                self._down_since = 0
                break
            if (now := run.clock()) >= until:
                if not is_outage or models.outages.may_ask(awaited or "", now):
                    break
                if now >= (end := self._end(pause.since)):
                    return _for_too_long(pause.reason, pause.since)
                until = min(now + outages.wait_ms(now - pause.since), end)
            await run.sleep(min((until - now) / 1000, LOOK_AGAIN_SECONDS))
        return Ready()

    def _end(self, since: int) -> int:
        return since + self._settings.latest.groups.policy.outage_seconds * 1000

    def _spare(self) -> str | None:
        other = self._models.fallback(self._run.live.session)
        return self._models.identity(other) if other else None


def _with_fallbacks(first: Failure, second: Failure, elapsed_ms: int) -> Failure:
    both = f"{first.reason.detail} Its fallback failed too: {second.reason.detail}"
    return evolve(
        first,
        reason=Reason(first.reason.code, both[:DETAIL_CHARS_MAX]),
        retry_after=first.retry_after and max(first.retry_after - elapsed_ms / 1000, 0),
        was_paid_for=first.was_paid_for or second.was_paid_for,
    )
