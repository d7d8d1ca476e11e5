"""`creche doctor`"""

from collections.abc import Callable, Iterator
from functools import partial

from attrs import asdict

from daemon.cli.screen import EXIT_FAILED, Screen
from daemon.cli.service import reporting
from daemon.cli.upkeep import home_checks, settings_checks, tool_check
from daemon.cli.upkeep.finding import Finding
from daemon.client.errors import ClientError, Unavailable
from daemon.client.link import attach
from daemon.home import Home
from daemon.http.routes.server import BUILD
from owners.settings.files import SettingsFiles
from owners.settings.groups import CREDENTIALS, SETTINGS, Snapshot, read_groups, read_secrets
from store.database import StorageError

DAEMON_SECONDS_MAX = 5.0

_RESTART = "Run `creche stop`. The next command starts another."


def _daemon(home: Home) -> Finding:
    if not home.is_locked():
        if holder := home.holder():
            problem = f"The last one (pid {holder.pid}) died, and none is running."
            return Finding(
                "warning", problem, "`creche logs` may say why. `creche` starts another."
            )
        return Finding("ok", "not running; it starts when it is needed")
    if (record := home.live_record()) is None:
        return Finding("warning", "It is starting.", "If that lasts, see `creche logs`.")
    try:
        server = attach(record, DAEMON_SECONDS_MAX)
    except ClientError as error:
        return Finding("failed", str(error), _RESTART if isinstance(error, Unavailable) else None)
    if server.state != "ready":
        return Finding("warning", "It is stopping.", "If that lasts, run `creche stop`.")
    if server.build != BUILD:
        return Finding("warning", f"It is release {server.build}, and this is {BUILD}.", _RESTART)
    return Finding("ok", f"pid {record.pid}, at {record.url}")


def _service(home: Home) -> Finding:
    report = reporting.look(home)
    if (state := report["state"]) == "absent":
        return Finding("skipped", "none is installed, so nothing starts the daemon at login")
    if state in ("bypassed", "unknown"):
        return Finding("warning", reporting.HEADLINES[state], "See `creche service status`.")
    if not report["starts_at_login"]:
        return Finding("warning", "It does not start at login.", "creche service install")
    return Finding("ok", f"{state}, under {report['manager']}")


def _tried(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except ClientError as error:
        return Finding("failed", str(error))
    except OSError as error:
        return Finding("failed", f"{error}.", "Check the disk, and the home folder's permissions.")


def _findings(home: Home, offline: bool) -> Iterator[tuple[str, Finding]]:
    for name, check in {
        "sqlite": home_checks.sqlite,
        "home": home_checks.folder,
        "disk": home_checks.disk,
        "database": home_checks.database,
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
    yield "sandbox", _tried(lambda: settings_checks.sandbox(home, settings))
    yield "tools", _tried(lambda: tool_check.tools(settings))
    yield "mcp", _tried(lambda: settings_checks.mcp(home, settings))
    yield "provider", _tried(lambda: settings_checks.provider(home, settings, offline))


def examine(home: Home, screen: Screen, offline: bool, as_json: bool) -> int:
    checks = []
    for name, finding in _findings(home, offline):
        checks.append({"name": name, **asdict(finding)})
        if not as_json:
            state = finding.state.upper() if finding.state == "failed" else finding.state
            remedy = [f"{'':<19}{finding.remedy}"] if finding.remedy else []
            screen.report(f"{state:<9}{name:<10}{finding.detail}", *remedy)
            screen.hint("Checking…")
    screen.end_line()
    is_well = all(check["state"] != "failed" for check in checks)
    if as_json:
        screen.json({"ok": is_well, "checks": checks})
    return 0 if is_well else EXIT_FAILED
