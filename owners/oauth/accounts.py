"""Changes to the accounts, as patches of creds.json that are decided under the settings lock."""

from owners.common.identity import new_id
from owners.common.refusal import Refusal
from owners.common.shapes import Json, strict
from owners.settings.groups import ACCOUNTS_MAX, Snapshot
from owners.settings.providers import Account


def users_of(settings: Snapshot, account_id: str) -> list[str]:
    profiles = settings.groups.providers.profiles
    return sorted(name for name in profiles if profiles[name].account_id == account_id)


def saved_by(settings: Snapshot, login_id: str) -> str | None:
    accounts = settings.secrets.accounts
    return next((id for id in accounts if accounts[id].login_id == login_id), None)


def _holder(account: Account) -> object:
    """Where the issuer does not say who logged in, only the label tells two users apart."""
    user = ("subject", account.subject) if account.subject else ("label", account.label)
    client_id = account.client.id if account.client else None
    return account.provider, account.issuer, client_id, account.audience, user


def _replacing(account_id: str, account: Account) -> Json:
    return {"accounts": {account_id: strict.unstructure(account)}}  # whose nulls remove the old


def add(settings: Snapshot, account: Account) -> Json:
    """The same user's account is renewed in place, so that its profiles work again."""
    accounts = settings.secrets.accounts
    for account_id, known in accounts.items():
        if _holder(known) == _holder(account):
            return _replacing(account_id, account)
    if len(accounts) >= ACCOUNTS_MAX:
        detail = f"There are {ACCOUNTS_MAX} accounts already. Log out of one first."
        raise Refusal("conflict", "too_many_accounts", detail)
    return _replacing(f"{account.provider}-{new_id()}", account)


def swap(settings: Snapshot, account_id: str, old: Account, new: Account) -> Json:
    """Nothing, if a login, a logout or an editor has changed the tokens since `old` was read."""
    now = settings.secrets.accounts.get(account_id)
    if not now or (now.access_token, now.refresh_token) != (old.access_token, old.refresh_token):
        return {}
    changing = ("access_token", "refresh_token", "expires_at", "needs_login")
    return {"accounts": {account_id: {name: getattr(new, name) for name in changing}}}


def remove(settings: Snapshot, account_id: str) -> Json:
    if account_id not in settings.secrets.accounts:
        raise Refusal(
            "missing", "account_not_found", "No account has this ID. Read /auth to find it."
        )
    if users := users_of(settings, account_id):
        detail = f"Profiles use this account. Change or remove them first: {', '.join(users)}."
        raise Refusal("conflict", "account_in_use", detail)
    return {"accounts": {account_id: None}}
