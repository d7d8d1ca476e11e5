"""The child task of one login. It alone decides the outcome, so the outcome is what happened."""

import logging

import trio
from attrs import evolve

from owners.common.identity import Clock
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.oauth import accounts
from owners.oauth.flow import Flow
from owners.oauth.issuer import Peer
from owners.oauth.providers import Form
from owners.oauth.tokens import SAVE_RETRY_SECONDS, load_grants
from owners.settings.groups import Snapshot
from owners.settings.handle import Settings
from owners.settings.providers import Account
from store.database import StorageError
from store.rows import Reason
from store.tables.logins import Outcome

log = logging.getLogger(__name__)

_BUG = Reason("internal_error", "creche has hit a bug of its own. daemon.log has more.")


async def run_flow(flow: Flow, form: Form, peer: Peer, settings: Settings, clock: Clock) -> Outcome:
    try:
        account = None
        with flow.dealings:
            await load_grants()
            from owners.oauth.grants import log_in

            account = await log_in(flow, form, peer, clock)
        if account is None:
            return flow.stopped or Outcome("expired")
        flow.go_on("Saving the account.")
        return await _save(flow, evolve(account, login_id=flow.record.id), settings)
    except Refusal as refusal:
        failure = Reason(refusal.problem.code, refusal.problem.detail)
    except Exception:
        log.exception("A login failed")
        failure = _BUG
    return flow.stopped or Outcome("failed", failure=failure)


async def _save(flow: Flow, account: Account, settings: Settings) -> Outcome:
    """A save that reports an error may yet be completed, so only a later reading can tell."""

    def decide(now: Snapshot) -> Json:
        is_settled = flow.stopped or accounts.saved_by(now, flow.record.id)
        return {} if is_settled else accounts.add(now, account)

    while True:
        try:
            saved = await settings.amend_credentials(decide)
        except (StorageError, Refusal) as error:
            if isinstance(error, Refusal) and error.is_final:
                raise
            flow.progress = f"Still trying to save the account. {error}"
            await trio.sleep(SAVE_RETRY_SECONDS)
        else:
            if account_id := accounts.saved_by(saved, flow.record.id):
                return Outcome("complete", account_id)
            assert flow.stopped is not None
            return flow.stopped
