"""`creche provider list`, `use`, `price` and `remove`."""

import json
from collections.abc import Iterator

from attrs import asdict

from daemon.cli.profiles import no_default
from daemon.cli.providers import accounts
from daemon.cli.providers.adding import access_of, endpoint_of
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.auth import Auth
from daemon.client.decoding import Json, decode
from daemon.client.editing import edit
from daemon.client.errors import ClientError
from daemon.client.shapes import Providers


def require(providers: Providers, name: str) -> None:
    if name not in providers.profiles:
        others = ", ".join(providers.profiles) or "none; `creche provider add` makes one"
        raise ClientError(f"No profile is named {name!r}. There are: {others}.")


def _extras(name: str, profile: Json) -> Iterator[tuple[str, ...]]:
    for place, secret in profile.get("secret_presence", {}).items():
        for key, value in (profile[place] | dict.fromkeys(secret, "***")).items():
            yield f"  {name}", place, key, value if isinstance(value, str) else json.dumps(value)


def show(client: Client, screen: Screen, *, as_json: bool) -> None:
    group, signed_in = client.settings("providers")[0], Auth(client.link).overview().accounts
    if as_json:
        screen.json(group | {"accounts": [asdict(account) for account in signed_in]})
        return
    providers = decode(group, Providers)
    rows = [
        (
            f"{'*' if name == providers.default_profile else ' '} {name}",
            profile.model,
            endpoint_of(profile),
            access_of(profile),
        )
        for name, profile in sorted(providers.profiles.items())
    ]
    if rows:
        screen.table(("  PROFILE", "MODEL", "ENDPOINT", "ACCESS"), *rows)
    if extras := [row for item in sorted(group["profiles"].items()) for row in _extras(*item)]:
        screen.table(("  PROFILE", "ADDS TO", "NAME", "VALUE"), *extras)
    if signed_in:
        screen.table(("  ACCOUNT", "PROVIDER", "LABEL"), *map(accounts.row, signed_in))
    if providers.default_profile is None:
        screen.note(str(no_default(providers)))


def use(client: Client, screen: Screen, name: str) -> None:
    def decide(group: Json) -> Json:
        require(decode(group, Providers), name)
        return {"default_profile": name}

    edit(client, "providers", decide)
    screen.report(f"New sessions use {name!r}. Existing ones keep their own profile.")


def price(client: Client, screen: Screen, name: str, model: str, wanted: Json | None) -> None:
    def decide(group: Json) -> Json:
        require(decode(group, Providers), name)
        return {"profiles": {name: {"prices": {model: wanted}}}}

    edit(client, "providers", decide)
    screen.report(f"{'Saved' if wanted else 'Removed'} the price of {model!r} in {name!r}.")


def remove(client: Client, screen: Screen, name: str) -> None:
    def decide(group: Json) -> Json:
        require(providers := decode(group, Providers), name)
        default = {"default_profile": None} if providers.default_profile == name else {}
        return {"profiles": {name: None}, **default}

    edit(client, "providers", decide)
    screen.report(f"Removed {name!r}. Its sessions cannot run until a profile has that name again.")
    if (providers := client.providers()[0]).profiles and providers.default_profile is None:
        screen.note(str(no_default(providers)))
