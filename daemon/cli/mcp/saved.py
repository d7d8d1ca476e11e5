"""Showing, saving and removing definitions."""

import shlex
from collections.abc import Iterable

from attrs import frozen

from daemon.cli.mcp import drafts
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json
from daemon.client.editing import edit, shows
from daemon.client.errors import ClientError, Refused
from daemon.client.shapes import Application
from owners.settings import mcp
from owners.settings.secrets import HIDDEN, mask


def _describe(name: str, masked: Json, secrets: Json) -> list[str]:
    if masked["transport"] == "http":
        kind, form, facts = "headers", "{}: {}", [("url", masked["url"])]
    else:
        kind, form = "environment", "{}={}"
        command, folder = [masked["command"], *masked["arguments"]], masked["cwd"]
        if mcp.runs_in_workspace(command, folder):
            folder = "each session's workspace, whose files can then run as you"
        facts = [("runs", shlex.join(command)), ("in", folder or "no project's folder")]
    values = {
        key: f"${given['value']}" if given["source"] == "env" else given["value"]
        for key, given in masked[kind].items()
    } | dict.fromkeys(secrets[kind], HIDDEN)
    if secrets["bearer_token"] or masked["bearer_token_env_var"]:
        values["Authorization"] = HIDDEN
    facts += [("with", form.format(*item)) for item in values.items()]
    title = name if masked["enabled"] else f"{name} (disabled)"
    return [title, *(f"  {label:<6}{fact}" for label, fact in facts)]


def show(client: Client, screen: Screen, *, as_json: bool) -> None:
    masked = dict(sorted(client.settings("mcp")[0]["definitions"].items()))
    if as_json:
        screen.json({"definitions": masked})
        return
    for name, definition in masked.items():
        screen.report(*_describe(name, definition, definition["secret_presence"]))
    if not masked:
        screen.note("There are no MCP servers. `creche mcp add` and `creche mcp import` add some.")


def remove(client: Client, screen: Screen, name: str) -> None:
    def decide(group: Json) -> Json:
        if name not in group["definitions"]:
            others = ", ".join(group["definitions"]) or "none"
            raise ClientError(f"No MCP server is named {name!r}. There are: {others}.")
        return {"definitions": {name: None}}

    application = edit(client, "mcp", decide)
    screen.report(f"Removed {name!r}.")
    conclude(screen, [application])


def conclude(screen: Screen, applications: Iterable[Application | None]) -> None:
    applied = list(filter(None, applications))
    for detail in dict.fromkeys(w.detail for application in applied for w in application.warnings):
        screen.warn(detail)
    if any(application.composition_changed for application in applied):
        screen.line(
            "Loaded sessions keep their old servers until `creche reload`, "
            "or their next `creche run -s`."
        )


@frozen
class Saving:
    """The options that `add` and `import` share."""

    in_workspace: bool
    replace: bool
    no_check: bool
    allow_public_secrets: bool
    dry_run: bool

    def save(
        self, client: Client, screen: Screen, name: str, draft: drafts.Draft, *notes: str
    ) -> Application | None:
        """Shows what the server runs before anything is run."""
        new, known = drafts.definition(draft), draft.known_secrets
        screen.report(*_describe(name, mcp.masked(new, known), new["secrets"]), *notes)
        try:  # The daemon's own rule. But it sees no dry run, nor which variables were expanded.
            mcp.require_clean_address(new, is_allowed=self.allow_public_secrets, known=known)
        except ValueError as error:
            raise ClientError(f"As *** shows, {error}.") from None
        if self.dry_run:
            return None
        screen.hint(f"Connecting to {name}…")
        try:
            application = edit(client, "mcp", lambda group: self._decide(group, name, new))
        except Refused as refusal:
            raise ClientError(_explain(refusal, draft)) from None
        screen.report("  Saved." if application else "  Already saved.")
        return application

    def _decide(self, group: Json, name: str, new: Json) -> Json | None:
        old = group["definitions"].get(name)
        patch = {"definitions": {name: drafts.replacing(old, new) if old else new}}
        if old is None or self.replace:
            consent = {"allow_public_secrets": self.allow_public_secrets}
            return patch | consent | {"validate_connection": not self.no_check}
        has_secrets = any([*new["secrets"].values(), *old["secret_presence"].values()])
        if shows(group, patch) and not has_secrets:
            return None
        raise ClientError("There is a server of that name. Add --replace to overwrite it.")


def _explain(refusal: Refused, draft: drafts.Draft) -> str:
    why = mask(str(refusal), draft.known_secrets)
    if refusal.code != "mcp_connection_failed":
        return why
    if (draft.url or "").rstrip("/").endswith("/sse"):
        why += "\nIts URL suggests the old SSE transport, which creche does not speak. Try /mcp."
    return f"{why}\nTo save it all the same, add --no-check."
