"""A good token for each request. An account has one refresh at a time, which all callers share."""

import logging
from functools import partial
from importlib import import_module

import trio

from owners.common.clients import Clients
from owners.common.identity import Clock
from owners.common.mailbox import Promise
from owners.common.refusal import Refusal
from owners.oauth import accounts
from owners.oauth.issuer import UNTRUSTED, Peer
from owners.settings.groups import ACCOUNTS_MAX
from owners.settings.handle import Settings
from owners.settings.providers import Account
from store.database import StorageError

log = logging.getLogger(__name__)

REFRESH_AHEAD_MS = 30 * 1000
SAVE_RETRY_SECONDS = 1.0


async def load_grants() -> None:
    await trio.to_thread.run_sync(import_module, "owners.oauth.grants")


def _can_refresh(account: Account) -> bool:
    return bool(account.refresh_token and account.client)


def _lapsed(account: Account) -> Refusal:
    return login_required(f"The login of {account.label!r} has expired or was revoked.")


class Tokens:
    def __init__(
        self, settings: Settings, clients: Clients, clock: Clock, nursery: trio.Nursery
    ) -> None:
        self._settings, self._clients, self._clock = settings, clients, clock
        self._nursery = nursery
        self._refreshes: dict[str, Promise[Account]] = {}
        self._last_used: dict[str, str] = {}
        """By account, so that a running turn outlasts a logout for as long as its token does."""

    async def bearer(self, account_id: str, refused: str | None) -> str:
        if (account := self._settings.latest.secrets.accounts.get(account_id)) is None:
            if (token := self._last_used.get(account_id, refused)) is None or token == refused:
                raise login_required("The account was removed.")
            return token
        token = await self._good_token(account_id, account, refused)
        self._last_used.pop(account_id, None)
        self._last_used[account_id] = token
        if len(self._last_used) > ACCOUNTS_MAX:
            del self._last_used[next(iter(self._last_used))]
        return token

    async def wait_idle(self) -> None:
        """A refresh that is cut short may lose the only token that the issuer still takes."""
        while self._refreshes:
            try:
                await next(iter(self._refreshes.values())).wait()
            except Refusal:
                await trio.lowlevel.checkpoint()

    def _is_expired(self, account: Account, within_ms: int = 0) -> bool:
        return account.expires_at is not None and account.expires_at <= self._clock() + within_ms

    async def _good_token(self, account_id: str, account: Account, refused: str | None) -> str:
        if account.needs_login:
            raise _lapsed(account)
        was_refused = account.access_token == refused
        is_due = was_refused or self._is_expired(account, REFRESH_AHEAD_MS)
        if not (is_due and _can_refresh(account)):
            return account.access_token
        if account_id not in self._refreshes:
            self._refreshes[account_id] = Promise()
            self._nursery.start_soon(self._refresh, account_id, account)
        try:
            account = await self._refreshes[account_id].wait()
        except Refusal:
            if was_refused or self._is_expired(account):
                raise
        if account.needs_login:
            raise _lapsed(account)
        return account.access_token

    async def _refresh(self, account_id: str, stale: Account) -> None:
        """A task of its own, so that no caller's cancellation can lose a rotated token."""
        try:
            result: Account | Refusal = await self._renewed(account_id, stale)
        except Refusal as refusal:
            would_login_help = refusal.is_final and refusal.problem.code != UNTRUSTED
            result = login_required(str(refusal)) if would_login_help else refusal
        except StorageError as error:
            result = Refusal("unavailable", error.code, str(error))
        except Exception:
            log.exception("A token refresh failed")
            result = Refusal(
                "broken", "internal_error", "creche has hit a bug. daemon.log has more."
            )

        async def reply() -> Account:
            if isinstance(result, Refusal):
                raise result
            return result

        await self._refreshes.pop(account_id).keep(reply)

    async def _renewed(self, account_id: str, stale: Account) -> Account:
        await load_grants()
        from owners.oauth.grants import refresh

        settings = await self._settings.read()
        old = settings.secrets.accounts.get(account_id)
        if old is None or old.access_token != stale.access_token or not _can_refresh(old):
            return old or stale  # a logout, a login or an editor came first
        new = await refresh(old, Peer(self._clients), self._clock)
        swap = partial(accounts.swap, account_id=account_id, old=old, new=new)
        while True:
            try:
                return (await self._settings.amend_credentials(swap)).secrets.accounts.get(
                    account_id, new
                )
            except (StorageError, Refusal) as error:  # the old refresh token is spent, so hold on
                detail = f"The account's new token is not saved yet. {error}"
                self._refreshes[account_id].refuse(
                    Refusal("unavailable", "storage_unavailable", detail)
                )
                self._refreshes[account_id] = Promise()
                await trio.sleep(SAVE_RETRY_SECONDS)


def login_required(why: str) -> Refusal:
    return Refusal("conflict", "provider_login_required", f"{why} Run `creche login`.")
