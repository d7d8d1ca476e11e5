"""Whether a session may call its model once more."""

from functools import partial

from owners.runtime.providers.target import Target
from owners.session import policy
from owners.session.run import Run
from store import requests
from store.rows import Reason


async def obstacle(run: Run, target: Target, *, is_step: bool) -> Reason | None:
    """Budgets bind every call. The limit on unprompted work binds only a turn's steps."""
    session_id, default = run.live.session.id, run.runtime.settings.latest.groups.policy
    line = await run.read(lambda db: policy.lineage(db, session_id))
    if why := (policy.obstacle if is_step else policy.exhausted)(line, default):
        return why
    if policy.counts_dollars(line, default) and await _is_uncounted(run, target):
        return policy.unpriced(target.profile, target.model)
    return None


async def _is_uncounted(run: Run, target: Target) -> bool:
    """A model with no price gets one call, since only a reply shows if its cost is reported."""
    has_price = await run.unless_interrupted(partial(run.runtime.catalog.has_price, target))
    if has_price is not False:
        return False
    session_id, profile, model = run.live.session.id, target.profile, target.model
    last = await run.read(lambda db: requests.last_answered(db, session_id, profile, model))
    return last is not None and last.cost_usd is None
