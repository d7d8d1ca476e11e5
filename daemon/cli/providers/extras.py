"""`creche provider extra`."""

import click
import orjson
from attrs import frozen

from daemon.cli import asking
from daemon.cli.providers.saved import require
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json, decode
from daemon.client.editing import edit
from daemon.client.shapes import Providers


@frozen(repr=False)
class Extra:
    profile: str
    place: str
    name: str
    value: str | None
    secret_stdin: bool
    secret_env: str | None
    remove: bool

    def __attrs_post_init__(self) -> None:
        ways = self.value is not None, self.secret_stdin, self.secret_env is not None, self.remove
        if sum(ways) != 1:
            raise click.UsageError("Give one of VALUE, --secret-stdin, --secret-env and --remove.")
        if self.value is not None and self._public() is None:  # a patch would take it for --remove
            raise click.UsageError(
                "A null cannot be saved from here. To keep a field out of requests, "
                'write it as null in the profile\'s "body" in settings.json.'
            )

    def carry_out(self, client: Client, screen: Screen) -> None:
        kind = "headers" if self.place == "header" else self.place
        public, secret = self._public(), self._secret(screen)

        def decide(group: Json) -> Json:
            require(decode(group, Providers), self.profile)
            old = group["profiles"][self.profile]
            names = (*old[kind], *old["secret_presence"][kind])
            gone = dict.fromkeys(filter(self._is_named, names))
            new = _replacing(old[kind].get(self.name), public)
            patch = {kind: gone | {self.name: new}, "secrets": {kind: gone | {self.name: secret}}}
            return {"profiles": {self.profile: patch}}

        edit(client, "providers", decide)
        sends = "does not send" if self.remove else "sends"
        screen.report(f"{self.profile!r} now {sends} {self.name} in its {kind}.")

    def _is_named(self, name: str) -> bool:
        return name.lower() == self.name.lower() if self.place == "header" else name == self.name

    def _public(self) -> object:
        try:
            return orjson.loads(self.value) if self.value and self.place == "body" else self.value
        except orjson.JSONDecodeError:
            return self.value

    def _secret(self, screen: Screen) -> str | None:
        if self.secret_env is not None:
            return asking.from_variable(self.secret_env)
        return asking.ask_secret(screen, self.name) if self.secret_stdin else None


def _replacing(old: object, new: object) -> object:
    """A merge patch keeps what it does not mention."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _replacing(old.get(key), new.get(key)) for key in old | new}
    return new
