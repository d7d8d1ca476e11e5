"""The doctor's checks. They use the daemon's own code, and change nothing."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory

import trio

from daemon.claim import KEY_BYTES
from daemon.cli.commands.daemon import service, status
from daemon.cli.commands.upkeep import carried
from daemon.cli.commands.upkeep.finding import Finding
from daemon.cli.profiles import VENDORS, Endpoint
from daemon.cli.render.advice import update_command
from daemon.cli.render.wording import counted
from daemon.client.api import Client
from daemon.client.errors import ClientError, NoDaemon
from daemon.client.link import Link
from daemon.home import Home
from daemon.http.routes.server import BUILD
from daemon.supervisor import SCHEMAS
from owners.common.refusal import Refusal
from owners.common.secrets import redact
from owners.runtime.models.catalog.discovery import Unanswered, discover
from owners.runtime.models.target import Target, target_for
from owners.runtime.models.transport import Transport
from owners.settings.files import SettingsFiles
from owners.settings.groups import CREDENTIALS, SETTINGS, Snapshot, read_groups, read_secrets
from owners.workspace.kernel.handle import Kernels
from owners.workspace.sandbox.handle import Sandbox
from owners.workspace.tools import own_tools
from store.database import REPAIR, StorageError, explain, open_reader
from store.tables import search

SQLITE_MIN = (3, 35)
FREE_BYTES_MIN = 16 * 2**20
FREE_BYTES_WANTED = 512 * 2**20
PROVIDER_SECONDS_MAX = 10.0
CALL_MS_MAX = 20_000
CELL = "await shell('echo $((6 * 7))')"  # Which takes each kind of process that a kernel has.

_RESTART = "Run `creche stop`. The next command starts another."
_RESTORE = "Run `creche stop`, and restore a backup: `creche backup --help` says how."
_REMEDY = "Mend that, or install creche with another build of Python. Then run `creche stop`."


def findings(home: Home, offline: bool) -> Iterator[tuple[str, Finding]]:
    for name, check in {
        "sqlite": _sqlite,
        "home": _folder,
        "disk": _disk,
        "database": _database,
        "daemon": _daemon,
        "service": _service,
    }.items():
        yield name, _tried(partial(check, home))
    try:
        documents = SettingsFiles(home.root).peek()
    except (StorageError, OSError) as error:
        remedy = "Check the home folder's permissions." if isinstance(error, OSError) else None
        yield "settings", Finding("failed", str(error), remedy)
        return
    settings = Snapshot(read_groups(documents[SETTINGS]), read_secrets(documents[CREDENTIALS]), b"")
    yield "settings", Finding("ok", "valid")
    yield "sandbox", _tried(lambda: _sandbox(home, settings))
    yield "tools", _tried(lambda: _tools(settings))
    yield "mcp", _tried(lambda: _mcp(home, settings))
    yield "provider", _tried(lambda: _provider(home, settings, offline))
    try:
        yield from trio.run(trio.to_thread.run_sync, carried.findings, home, settings)
    except OSError as error:
        yield "in-use", Finding("skipped", f"this folder cannot be read: {error.strerror}")


def _tried(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except ClientError as error:
        return Finding("failed", str(error))
    except OSError as error:
        return Finding("failed", f"{error}.", "Check the disk, and the home folder's permissions.")


def _sqlite(home: Home) -> Finding:
    version, remedy = sqlite3.sqlite_version, "Install creche with a newer build of Python."
    if sqlite3.sqlite_version_info < SQLITE_MIN:
        return Finding("failed", f"Python's SQLite, {version}, is too old.", remedy)
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5 (text)")
            db.execute("SELECT json_extract('{}', '$')")
    except sqlite3.Error as error:
        return Finding("failed", f"Python's SQLite lacks FTS5 or JSON ({error}).", remedy)
    return Finding("ok", f"{version}, with FTS5 and JSON")


def _folder(home: Home) -> Finding:
    root, elsewhere = home.root, "or set CRECHE_HOME to another folder."
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
        problem = f"{nearest} is not a folder that you can write to."
        return Finding("failed", problem, f"Mend its permissions, {elsewhere}")
    if nearest != root:
        return Finding("ok", f"{root} will be made at the first start")
    if root.stat().st_uid != os.geteuid():
        problem = f"{root} belongs to another user."
        return Finding("failed", problem, f"Run creche as that user, {elsewhere}")
    private = (root, root / CREDENTIALS, home.record, home.key, home.database)
    if exposed := [path for path in private if path.exists() and path.stat().st_mode & 0o077]:
        paths = " ".join(quote(str(path)) for path in exposed)
        return Finding("failed", "Secrets are open to other users.", f"chmod go-rwx {paths}")
    if home.key.exists() and home.key.stat().st_size != KEY_BYTES:
        remedy = "Restore it from a backup. Or delete it, and rotate each webhook's secret."
        return Finding("failed", f"{home.key} is damaged.", remedy)
    return Finding("ok", f"{root}, private")


def _disk(home: Home) -> Finding:
    nearest = next(path for path in (home.root, *home.root.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if free >= FREE_BYTES_WANTED:
        return Finding("ok", f"{free / 2**30:,.1f} GiB free")
    return Finding(
        "failed" if free < FREE_BYTES_MIN else "warning",
        f"Only {free // 2**20} MiB are free. The daemon refuses what it cannot store.",
        "Free some space. `creche rm` deletes old sessions.",
    )


def _database(home: Home) -> Finding:
    if not (path := home.database).exists():
        return Finding("skipped", "there is none yet")
    known = {schema.owner: len(schema.steps) for schema in SCHEMAS}
    try:
        with closing(open_reader(path)) as db:
            said = [row[0] for row in db.execute("PRAGMA quick_check").fetchall()]
            heeded = (each for each in said if not search.is_of_retired_index(db, each))
            if (verdict := next(heeded, "ok")) != "ok":
                return Finding("failed", f"{path} is damaged: {verdict}", REPAIR)
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                return Finding("skipped", "it is still empty")
            versions = db.execute("SELECT owner, version FROM migrations").fetchall()
            if any(version > known.get(owner, 0) for owner, version in versions):
                return Finding("failed", f"A newer creche wrote {path}.", "Upgrade creche.")
            if not search.is_in_use(db):
                return Finding("failed", "Its search index is damaged, and out of use.", REPAIR)
            (count,) = db.execute("SELECT count(*) FROM sessions").fetchone()
    except sqlite3.Error as error:
        if explained := explain(error, path):
            return Finding("failed", str(explained))
        return Finding("failed", f"Cannot read {path}: {error}.", _RESTORE)
    return Finding("ok", f"sound, with {counted(count, 'session')}")


def _daemon(home: Home) -> Finding:
    report = status.look(home)
    if (state := report["state"]) == "stopped" and (holder := home.holder()):
        problem = f"The last one (pid {holder.pid}) died, and none is running."
        return Finding("warning", problem, "`creche logs` may say why. `creche` starts another.")
    if state == "stopped":
        return Finding("ok", "not running; it starts when it is needed")
    if state == "starting":
        return Finding("warning", "It is starting.", "If that lasts, see `creche logs`.")
    if state == "draining":
        return Finding("warning", "It is stopping.", "If that lasts, run `creche stop`.")
    if state != "ready":
        return Finding("failed", report["problem"], _RESTART if state == "unresponsive" else None)
    if (build := report["build"]) != BUILD:
        return Finding("warning", f"It is release {build}, and this is {BUILD}.", _RESTART)
    return Finding("ok", f"pid {report['pid']}, at {report['url']}")


def _service(home: Home) -> Finding:
    report = service.look(home)
    if (state := report["state"]) == "absent":
        return Finding("skipped", "none is installed, so nothing starts the daemon at login")
    if state in ("failed", "bypassed", "unknown"):
        return Finding("warning", service.HEADLINES[state], "See `creche service status`.")
    if not report["starts_at_login"]:
        return Finding("warning", "It does not start at login.", "creche service install")
    return Finding("ok", f"{state}, under {report['manager']}")


def _sandbox(home: Home, settings: Snapshot) -> Finding:
    if (policy := settings.groups.policy).sandbox == "off":
        remedy = "To confine them: creche policy --sandbox auto"
        return Finding("warning", "It is off, so tools run with all of your rights.", remedy)
    trio.run((trial := Sandbox(home.root, lambda: policy)).check)
    for warning in trial.warnings().values():
        return Finding("failed" if trial.refusal(policy) else "warning", warning)
    return Finding("ok", "bubblewrap made one")


def _mcp(home: Home, settings: Snapshot) -> Finding:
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


def _provider(home: Home, settings: Snapshot, offline: bool) -> Finding:
    providers = settings.groups.providers
    if (name := providers.default_profile) is None:
        if vendor := next((v for v in VENDORS if Endpoint.from_environment(v).is_given), None):
            variables = f"the {vendor.variable('')} variables"
            return Finding("skipped", f"the first task will make a profile from {variables}")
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


def _tools(settings: Snapshot) -> Finding:
    """A real kernel, under the user's policy, in a scratch workspace."""
    with TemporaryDirectory(prefix="creche-doctor-") as scratch:
        home, workspace = (Path(scratch, name).resolve() for name in ("home", "workspace"))
        home.mkdir()
        workspace.mkdir()
        return trio.run(_call, settings, home, workspace)


async def _call(settings: Snapshot, home: Path, workspace: Path) -> Finding:
    sandbox, secrets = Sandbox(home, lambda: settings.groups.policy), {*settings.secret_values()}
    kernels = Kernels(home / "output", trio.CapacityLimiter(1), lambda: secrets, sandbox)
    hide = partial(redact, known=secrets)
    async with own_tools(kernels, "doctor", str(workspace), hide) as (kernel, toolbox):
        arguments = {"code": CELL, "timeout_ms": CALL_MS_MAX}
        result = await toolbox.run("python", arguments, trio.Event())
        where = "in the sandbox" if kernel.view()["confined"] else "unconfined"
    if sandbox.refusal(kernel.policy):
        return Finding("skipped", "none may run without the sandbox")
    if result.status != "ok" or "42" not in result.output.split():
        return Finding("failed", result.output.partition(" Ask the user")[0].strip(), _REMEDY)
    return Finding("ok", f"a cell and a command ran {where}")
