"""The doctor's checks of what the settings name. They use the daemon's own code."""

import os
import shutil
from shlex import quote

import trio

from daemon.cli.advice import update_command
from daemon.cli.upkeep.finding import Finding
from daemon.cli.wording import counted
from daemon.client.api import Client
from daemon.client.errors import ClientError, NoDaemon
from daemon.client.link import Link
from daemon.home import Home
from owners.common.refusal import Refusal
from owners.runtime.models.catalog.discovery import Unanswered, discover
from owners.runtime.models.target import Target, target_for
from owners.runtime.models.transport import Transport
from owners.settings.groups import Snapshot
from owners.workspace.sandbox import Sandbox

PROVIDER_SECONDS_MAX = 10.0


def sandbox(home: Home, settings: Snapshot) -> Finding:
    if (policy := settings.groups.policy).sandbox == "off":
        remedy = "To confine them: creche policy --sandbox auto"
        return Finding("warning", "It is off, so tools run with all of your rights.", remedy)
    trio.run((trial := Sandbox(home.root, lambda: policy)).check)
    if trial.warning:
        return Finding("failed" if trial.refusal else "warning", trial.warning)
    return Finding("ok", "bubblewrap made one")


def mcp(home: Home, settings: Snapshot) -> Finding:
    """Nothing is started or dialled."""
    definitions = settings.groups.mcp.definitions
    enabled = [name for name, definition in definitions.items() if definition.enabled]
    for name in enabled:
        remedy = f"Mend that, or: creche mcp remove {quote(name)}"
        try:
            settings.server(name)
        except ValueError as error:
            return Finding("warning", f"{name!r} cannot be used: {error}.", remedy)
        command, folder = definitions[name].command, definitions[name].cwd
        if folder and os.path.isabs(folder) and not os.path.isdir(folder):
            return Finding("warning", f"The folder of {name!r}, {folder}, is gone.", remedy)
        is_relative = command and "/" in command and not os.path.isabs(command)
        has_own_path = "PATH" in definitions[name].environment
        if command and not (is_relative or has_own_path or shutil.which(command)):
            return Finding("warning", f"{name!r} runs {command}, which is not installed.", remedy)
    if not enabled:
        return Finding("skipped", "no server is set up")
    return Finding("ok", f"{counted(len(enabled), 'server')} defined; none was started")


async def _ask_directly(target: Target) -> list[str]:
    transport = Transport()
    try:
        return list(await discover(transport, target, PROVIDER_SECONDS_MAX))
    finally:
        await transport.aclose()


def _models(home: Home, target: Target) -> list[str]:
    """The daemon may answer from memory, but it alone may renew an account's token."""
    if target.account_id is None:
        return trio.run(_ask_directly, target)
    return [row["id"] for row in Client(Link(home)).models(target.profile)]


def _way_out(target: Target, why: str) -> str:
    name = target.profile
    if target.account_id:
        return f"Check the endpoint, or sign in again: creche login --profile {quote(name)}"
    if why.endswith(("401", "403")):
        return f"Give it a working key: {update_command(name, '--key-stdin')}"
    return f"Check that the server is up, or: {update_command(name, '--endpoint URL')}"


def provider(home: Home, settings: Snapshot, offline: bool) -> Finding:
    providers = settings.groups.providers
    if (name := providers.default_profile) is None:
        remedy = "creche provider use NAME" if providers.profiles else "Run `creche` to set one up."
        return Finding("failed", "No provider profile is the default.", remedy)
    try:
        target = target_for(settings, name)
        if offline:
            return Finding("skipped", f"{name!r} was not asked")
        models = _models(home, target)
    except Refusal as refusal:
        return Finding("failed", str(refusal))
    except NoDaemon:
        return Finding("skipped", f"{name!r} uses a login, which only a running daemon can try")
    except (Unanswered, ClientError) as why:
        problem = f"{name!r} could not list the models at {target.endpoint}: {why}"
        return Finding("failed", problem.removesuffix(".") + ".", _way_out(target, str(why)))
    if not models:
        problem = f"{target.endpoint} answers, but has no list of models, so the key is untried."
        return Finding("warning", problem, "If turns fail, check the URL. Most end in /v1.")
    if target.model not in models:
        remedy = f"Unless it is an alias, see `creche models`: {update_command(name, '-m MODEL')}"
        return Finding("warning", f"{target.endpoint} does not list {target.model}.", remedy)
    return Finding("ok", f"{name!r}: {target.endpoint} lists {target.model}")
