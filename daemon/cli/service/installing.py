"""`creche service install` and `uninstall`."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from daemon.cli.screen import Screen
from daemon.cli.service import reporting, variables
from daemon.client import lifecycle
from daemon.client.errors import ClientError
from daemon.client.launching import daemon_environment, serve_command
from daemon.client.service import Service, installed, native_manager
from daemon.client.service.manager import Manager, ManagerError
from daemon.home import Home
from daemon.listening import Listening, exposure
from store.files import sync

WITHOUT_IT = "creche works without a service: each command starts the daemon if it needs it."

Files = dict[Path, bytes | None]
"""None stands for a file that is absent."""


def _installed_if_readable(home: Home) -> Service | None:
    with suppress(ClientError):
        return installed(home)
    return None


def _manager(home: Home) -> Manager | None:
    current = _installed_if_readable(home)
    return current.manager if current else native_manager(home)


def _draft(home: Home, screen: Screen, listening: Listening) -> tuple[Manager, bytes]:
    if (manager := _manager(home)) is None:
        raise ClientError(
            f"Found neither systemctl nor launchctl. {WITHOUT_IT} "
            "Any other service manager can run `creche serve`."
        )
    shell = daemon_environment(home)
    carried = variables.for_service(shell)
    for what, text in {"The path of Python": sys.executable, **carried}.items():
        variables.require_writable(what, text)
    if warning := exposure(listening.host):
        screen.warn(warning)
    if withheld := variables.withheld_proxies(shell):
        screen.warn(
            f"The service does not get {' or '.join(withheld)}, since that may hold a password. "
            f"Set it in {manager.kind}'s own environment."
        )
    return manager, manager.render(serve_command("--as-service", *listening.arguments()), carried)


def show(home: Home, screen: Screen, listening: Listening) -> None:
    manager, text = _draft(home, screen, listening)
    screen.note(f"This would go in {manager.file}:")
    screen.result(text.decode())


def install(home: Home, screen: Screen, listening: Listening) -> None:
    manager, text = _draft(home, screen, listening)
    try:
        state = manager.state()
    except ManagerError as error:
        raise ClientError(
            f"{error}\nNothing was installed. This needs a login of your own on a machine that "
            f"runs {manager.kind}, and not su, sudo or a container. {WITHOUT_IT}"
        ) from None
    earlier, running = _installed_if_readable(home), home.live_record()
    after: Files = {manager.file: text, home.service: Service(manager, listening).record(home)}
    before: Files = {path: path.read_bytes() if path.exists() else None for path in after}
    if before == after and running and running.pid == state.pid:
        manager.enable()
        screen.result("The service is installed already, and nothing has changed.")
    else:
        _replace(home, screen, manager, before, after)
        screen.result("The service is installed, and runs the daemon.")
    if earlier and (dropped := set(earlier.listening.arguments()) - set(listening.arguments())):
        screen.note(f"It no longer has {shlex.join(sorted(dropped))}")
    reporting.describe(screen, reporting.look(home))


def _replace(home: Home, screen: Screen, manager: Manager, before: Files, after: Files) -> None:
    """If the new service does not start, put back what there was, the daemon included."""
    was_running = home.is_locked()
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        # The files go first, so that a command that finds no daemon meanwhile starts the new one.
        _write(after)
        manager.enable()
        if was_running:
            screen.note("Replacing the running daemon. Waiting inputs are kept.")
        manager.stop()
        lifecycle.stop(home)
        screen.hint("Starting the service…")
        lifecycle.start_through(manager, home)
    except (ClientError, OSError, KeyboardInterrupt):
        try:
            _restore(manager, before)
            if was_running:
                lifecycle.start(home, screen.warn)
            screen.note("The installation was undone.")
        except (ClientError, OSError) as error:
            screen.warn(f"The installation was not wholly undone: {error}")
        raise


def _restore(manager: Manager, before: Files) -> None:
    try:
        manager.stop()
        if before[manager.file] is None:
            manager.remove()
    finally:
        _write(before)
    if before[manager.file] is not None:
        manager.enable()


def _write(files: Files) -> None:
    for path, data in files.items():
        if data is None:
            path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with staged.open("wb") as file:
                os.fchmod(file.fileno(), 0o644)  # launchd refuses one that a group may write
                file.write(data)
                file.flush()
                sync(file.fileno())
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)


def uninstall(home: Home, screen: Screen) -> None:
    manager = _manager(home)
    home.service.unlink(missing_ok=True)  # first, so that no command starts it again meanwhile
    if manager is None or not manager.file.exists():
        screen.result(f"No service is installed for {home.root}.")
        return
    try:
        try:
            manager.stop()
        finally:
            manager.remove()
    except ManagerError as error:
        screen.warn(f"{error}\nIf the daemon still runs, `creche stop` ends it.")
    screen.result(f"Removed {manager.file}.\nCommands now start the daemon when they need it.")
