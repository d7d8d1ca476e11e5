"""Naming an account, and `creche logout`."""

from shlex import quote

from daemon.cli.advice import update_command
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.auth import Account, Auth
from daemon.client.errors import ClientError, Refused


def row(account: Account) -> tuple[str, str, str]:
    return f"  {account.id}", account.provider, account.label


def find(auth: Auth, wanted: str | None) -> Account:
    """By its ID, or else the one account that a beginning, a label or a provider fits."""
    if not (accounts := auth.overview().accounts):
        raise ClientError("No account is signed in. `creche login` signs one in.")
    fitting = [account for account in accounts if wanted in (None, account.id)] or [
        account
        for account in accounts
        if wanted and (account.id.startswith(wanted) or wanted in (account.label, account.provider))
    ]
    if len(fitting) == 1:
        return fitting[0]
    problem = "Several accounts fit." if fitting else f"No account fits {wanted!r}."
    listing = "".join("\n" + "  ".join(row(account)) for account in fitting or accounts)
    raise ClientError(f"{problem} Name one by its ID:{listing}")


def log_out(client: Client, screen: Screen, wanted: str | None) -> None:
    account = find(auth := Auth(client.link), wanted)
    try:
        auth.delete_account(account.id)
    except Refused as refusal:
        if refusal.status != 409 or not (names := find(auth, account.id).selected_by_profiles):
            raise
        ways = "".join(
            f"\n  {update_command(name, '--no-key')}    or    creche provider remove {quote(name)}"
            for name in names
        )
        raise ClientError(
            f"{account.label} is used by {', '.join(map(repr, names))}. "
            f"Take it off each profile, or remove the profile, and log out again:{ways}"
        ) from None
    screen.report(f"Logged out of {account.label} ({account.id}).")
