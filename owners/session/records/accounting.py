"""What a model call took and cost: its record, the session's totals, and the provider's limits."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import trio
from attrs import evolve, frozen

from owners.runtime.handle import Runtime
from owners.runtime.models import protocols
from owners.runtime.models.events import Failure, Finished, Tokens
from owners.runtime.models.protocols import Prompt
from owners.runtime.models.target import Target
from owners.session.actor.messages import RecordRequest
from owners.session.live.draft import Draft
from owners.session.records.change import Change, changed
from owners.session.turn import window
from owners.session.turn.window import Fill
from store.crash import Boundary
from store.database import Db
from store.rows import Reason
from store.tables import conversation, policies, requests
from store.tables.conversation import Entry, Spent, Usage
from store.tables.requests import Counts, Quota, Request

RECORD_REQUEST = Boundary("turn.request")

_INTERRUPTED = Reason("interrupted", "The request was given up.")


@frozen
class Attempt:
    kind: Literal["turn", "summarizer"]
    run_id: str
    target: Target
    entries: Sequence[Entry]
    prompt: Prompt
    avoid: frozenset[str]
    fill: Fill
    started_at: int

    def record(
        self, draft: Draft, result: Finished | Failure | None, runtime: Runtime
    ) -> RecordRequest:
        """An attempt that the provider turned away costs nothing."""
        target, prompt, fill, now = self.target, self.prompt, self.fill, runtime.clock()
        seen = draft.tokens or Tokens(None, None, None)
        written = sum(len(e.text.encode()) for e in draft.entries(with_calls=True, producer=""))
        estimated = Counts(fill.tokens, round(written * window.USUAL_TOKENS_PER_BYTE))
        # The count of a reply that broke off may be the one from its start.
        least = 0 if isinstance(result, Finished) else written * window.TOKENS_PER_BYTE_MIN
        completion = seen.completion if (seen.completion or 0) > least else estimated.completion
        billed = evolve(seen, prompt=seen.prompt or estimated.prompt, completion=completion)
        # A model may think unheard for minutes, and is paid whether or not we wait for it.
        was_turned_away = isinstance(result, Failure) and result.reason.code != "provider_cut_off"
        was_served = bool(not was_turned_away or draft.blocks or draft.tokens)
        positions = [entry.position for entry in self.entries if entry.position] or [1, 0]
        request = Request(
            self.kind,
            target.provider,
            target.profile,
            target.model,
            self.run_id,
            self.started_at,
            now,
            result.http_status if result else None,
            None if isinstance(result, Finished) else result.reason if result else _INTERRUPTED,
            estimated,
            Counts(
                seen.prompt, seen.completion, seen.cached_prompt, seen.cache_write, seen.reasoning
            ),
            runtime.catalog.cost_usd(target, billed) if was_served else None,
            hashlib.sha256(window.head_of(prompt.system, prompt.tools)).hexdigest()[:32],
            len(prompt.conversation),
            (positions[0], positions[-1]),
            protocols.cache_marks(target, prompt, self.avoid),
            target.account_id,
        )
        usage = Usage(
            target.model,
            now,
            billed.prompt,
            billed.cached_prompt,
            billed.completion,
            round((trio.current_time() - draft.started_at) * 1000),
            billed.cache_write,
            fill.window_tokens,
            fill.weight if seen.prompt else None,
        )
        quota = [
            Quota(
                target.provider,
                target.account_id or target.profile,
                limit.id,
                limit.label,
                limit.used_percent,
                None
                if limit.resets_in_seconds is None
                else now + round(limit.resets_in_seconds * 1000),
                now,
            )
            for limit in (result.limits if result else ())
        ]
        return RecordRequest(request, usage if was_served else None, quota)


def store(db: Db, session_id: str, record: RecordRequest, now: int) -> Change:
    add(db, session_id, record)
    return changed(db, session_id)


def _at_the_last_rate(db: Db, session_id: str, request: Request, usage: Usage) -> float | None:
    """A provider reports a cost at the reply's end, which a broken one never reaches."""
    last = requests.last_answered(db, session_id, request.profile, request.model)
    if last is None or last.cost_usd is None:
        return None
    paid_for = (last.observed.prompt or 0) + (last.observed.completion or 0)
    used = (usage.prompt_tokens or 0) + (usage.completion_tokens or 0)
    return last.cost_usd * used / paid_for if paid_for else last.cost_usd


def add(db: Db, session_id: str, record: RecordRequest) -> None:
    request, usage = record.request, record.usage
    if usage and request.failure and request.cost_usd is None:
        request = evolve(request, cost_usd=_at_the_last_rate(db, session_id, request, usage))
    requests.add(db, session_id, request)
    for quota in record.quota:
        requests.add_quota(db, quota)
    if record.refused:
        conversation.update_session(db, session_id, refused=record.refused)
    if usage is not None:
        session = conversation.get_session(db, session_id)
        spent = Spent(
            1,
            usage.prompt_tokens or 0,
            usage.cached_prompt_tokens or 0,
            usage.completion_tokens or 0,
            request.cost_usd or 0.0,
            unpriced_requests=request.cost_usd is None,
            estimated_requests=usage.prompt_weight is None
            or usage.completion_tokens != request.observed.completion,
        )
        latest = usage if request.kind == "turn" else session.usage
        total = (session.spent or Spent()) + spent
        conversation.update_session(db, session_id, usage=latest, spent=total)
        policies.charge(db, session_id, spent)
