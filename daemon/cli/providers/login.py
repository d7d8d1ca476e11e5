"""`creche login`: which provider and flow, and what becomes of the account."""

import shlex
from itertools import chain

import click
from attrs import asdict, frozen

from daemon.cli import asking
from daemon.cli.profiles import free_name
from daemon.cli.providers import form
from daemon.cli.providers.adding import Addition, base_url
from daemon.cli.providers.flow import Flow
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.auth import Account, Auth, LoginProvider
from daemon.client.errors import ClientError
from daemon.client.shapes import Providers


@frozen
class SignIn:
    words: tuple[str, ...]
    device: bool = False
    paste: bool = False
    profile: str | None = None
    endpoint: str | None = None
    protocol: str | None = None
    model: str | None = None
    only_list: bool = False
    as_json: bool = False

    def __attrs_post_init__(self) -> None:
        if self.device and self.paste:
            raise click.UsageError("Give one of --device and --paste.")

    def carry_out(self, client: Client, screen: Screen) -> None:
        auth = Auth(client.link)
        offered = auth.overview().providers
        if self.only_list and self.as_json:
            screen.json({"providers": [asdict(provider) for provider in offered]})
        elif self.only_list:
            screen.report(*chain.from_iterable(map(form.describe, offered)))
        else:
            provider, options = self._choose(offered, screen)
            kind, values = self._flow(provider), form.fill(provider, options, screen)
            endpoint = self.endpoint and base_url(self.endpoint)  # refused before, not after
            account = Flow(auth, screen, provider, kind).run(values)
            self._finish(client, screen, account, endpoint or account.endpoint)

    def _choose(
        self, offered: list[LoginProvider], screen: Screen
    ) -> tuple[LoginProvider, list[str]]:
        words = list(self.words)
        listing = "".join(f"\n  {provider.id:<12}{provider.label}" for provider in offered)
        name = words.pop(0) if words and not words[0].startswith("-") else None
        if name is None and asking.is_interactive():
            screen.line(f"Sign in to:{listing}")
            name = asking.ask(screen, "Provider")
        for provider in offered:
            if provider.id == (name or "").lower():
                return provider, words
        raise ClientError(
            f"Name one of these after `creche login`:{listing}\n"
            "For a provider that takes an API key, use `creche provider add`."
        )

    def _flow(self, provider: LoginProvider) -> str:
        kind = "device" if self.device else "manual" if self.paste else provider.flows[0]
        if kind not in provider.flows:
            flag = "--device" if self.device else "--paste"
            raise ClientError(f"{provider.label} does not offer {flag}. Leave it out.")
        return kind

    def _finish(
        self, client: Client, screen: Screen, account: Account, endpoint: str | None
    ) -> None:
        tell = (lambda *lines: screen.line("\n".join(lines))) if self.as_json else screen.report
        if self.as_json:
            screen.json({"account": asdict(account)})
        tell(f"Signed in: {account.label} (account {account.id}).")
        command = self._command(client.providers()[0], account, endpoint)
        blank = ", with your API's base URL in place of URL" if " URL " in command else ""
        if self.profile is None:
            tell(f"To use it{blank}:", f"  {command}")
            return
        addition = Addition(
            self.profile, endpoint, self.protocol, self.model, account=account.id, update=True
        )
        try:
            tell(*addition.save(client, screen))
        except ClientError as error:
            raise ClientError(
                f"{error}\nThe account is saved. To use it{blank}:\n  {command}"
            ) from None

    def _command(self, saved: Providers, account: Account, endpoint: str | None) -> str:
        name = self.profile or free_name(saved, account.provider)
        exists = name in saved.profiles
        options = {
            "--account": account.id,
            "--endpoint": endpoint or (None if exists else "URL"),
            "--protocol": self.protocol,
            "-m": self.model,
        }
        given = chain.from_iterable((flag, value) for flag, value in options.items() if value)
        last = "--update" if exists else "--use"
        return shlex.join(["creche", "provider", "add", name, *given, last])
