"""`creche mcp add`."""

import re
from pathlib import Path

import click
from attrs import frozen

from daemon.cli import asking
from daemon.cli.mcp.drafts import Draft, anchored
from daemon.cli.mcp.expanding import Expander
from daemon.cli.mcp.saved import Saving, conclude
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError
from owners.settings.mcp import EACH_WORKSPACE


@frozen(repr=False)
class Addition(Saving):
    name: str
    target: tuple[str, ...]
    variables: tuple[str, ...]
    headers: tuple[str, ...]
    secrets: tuple[str, ...]
    bearer: bool
    folder: Path | None
    timeout: int | None

    @property
    def _is_remote(self) -> bool:
        return bool(re.match(r"\w+://", self.target[0]))

    def __attrs_post_init__(self) -> None:
        is_for_command = self.target[1:] or self.variables or self.folder or self.in_workspace
        mistakes = {
            "The name and the command cannot be empty.": not (self.name.strip() and self.target[0]),
            "A URL takes no arguments, -e, -C or --in-workspace.": self._is_remote
            and is_for_command,
            "-H and --bearer are for a URL.": not self._is_remote and (self.headers or self.bearer),
            "Give one of -C and --in-workspace.": self.folder and self.in_workspace,
            "A header is given as 'NAME: VALUE'.": any(":" not in text for text in self.headers),
            "--secret takes only a name, and then asks for the value.": any(
                re.search(r"[=:\s]", name) for name in self.secrets
            ),
        }
        if mistake := next((text for text, is_made in mistakes.items() if is_made), None):
            raise click.UsageError(mistake)

    def carry_out(self, client: Client, screen: Screen) -> None:
        try:
            application = self.save(client, screen, self.name, self._draft(screen))
        except ClientError as error:
            raise ClientError(f"{self.name!r} was not added. {error}") from None
        conclude(screen, [application])

    def _draft(self, screen: Screen) -> Draft:
        expander = Expander(Path.cwd(), screen)
        draft = Draft(known_secrets=expander.secrets)
        for name, has_value, value in (text.partition("=") for text in self.variables):
            draft.values[name] = expander.text(value) if has_value else asking.from_variable(name)
        for name, _, value in (text.partition(":") for text in self.headers):
            draft.values[name.strip()] = expander.value(value.strip())
        for name in self.secrets:
            draft.values[name] = asking.ask_secret(screen, name)
            draft.known_secrets.add(draft.values[name])
        if self.bearer:
            token = asking.ask_secret(screen, "Bearer token").removeprefix("Bearer ")
            draft.values["Authorization"] = f"Bearer {token}"
            draft.known_secrets.add(token)
        if self.timeout:
            draft.more["startup_timeout_ms"] = self.timeout * 1000
        if self._is_remote:
            draft.url = self.target[0]
            return draft
        draft.command = list(self.target)
        if self.in_workspace:
            draft.cwd = EACH_WORKSPACE
            return draft
        return anchored(draft, self.folder or Path.cwd(), always=self.folder is not None)
