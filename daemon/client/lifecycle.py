"""Starting and stopping the daemon of a home."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from daemon.client.errors import ClientError
from daemon.client.launching import daemon_environment, polling, serve_command
from daemon.client.link import Request, attach, exchange
from daemon.client.service import Manager, ManagerError, installed
from daemon.home import Holder, Home, Record

START_SECONDS_MAX = 30.0
STOP_REPLY_SECONDS_MAX = 2.0
STOP_SECONDS_MAX = 15.0
COMPLAINT_BYTES_MAX = 64 * 1024
MANAGER_POLL_SECONDS = 0.3


def start(home: Home, warn: Callable[[str], None] = lambda _: None) -> Record:
    """Return once a daemon is ready, whether ours or one that somebody else was starting."""
    polls = polling(START_SECONDS_MAX)
    for _ in polls:
        if record := home.live_record():
            return record
        if home.is_locked():
            continue
        if home.service.exists():
            _launch_service(home, polls, warn)
        else:
            _launch(home, polls)
    raise _too_slow(home)


def _too_slow(home: Home) -> ClientError:
    return ClientError(
        f"The daemon was not ready after {START_SECONDS_MAX:.0f} s. {home.log} may say why."
    )


def _launch_service(home: Home, polls: Iterator[None], warn: Callable[[str], None]) -> None:
    if (service := installed(home)) is None:
        _launch(home, polls)
        return
    try:
        start_through(service.manager, home)
    except ManagerError as error:  # as under cron or su, where the user's manager is out of reach
        warn(
            f"{error}\nStarting the daemon without its service, with the same options. "
            "`creche service install` hands it back."
        )
        _launch(home, polls, service.listening.arguments())


def start_through(manager: Manager, home: Home) -> Record:
    _outwait_exit(manager, home)
    logged_bytes = home.log.stat().st_size if home.log.exists() else 0
    manager.start()
    next_look, was_down = time.monotonic() + MANAGER_POLL_SECONDS, False
    for _ in polling(START_SECONDS_MAX):
        if record := home.live_record():
            return record
        if time.monotonic() >= next_look:
            is_down = manager.state().pid is None and not home.is_locked()
            if is_down and was_down:  # once may be a manager that has yet to spawn it
                raise ClientError(_why_down(manager, home, logged_bytes))
            next_look, was_down = time.monotonic() + MANAGER_POLL_SECONDS, is_down
    raise _too_slow(home)


def _outwait_exit(manager: Manager, home: Home) -> None:
    """A daemon frees its home before it exits, and until it has, a start would do nothing."""
    last = home.last_record()
    for _ in polling(STOP_SECONDS_MAX):
        if last is None or home.is_locked() or manager.state().pid != last.pid:
            return


def _why_down(manager: Manager, home: Home, logged_bytes: int) -> str:
    said = ""
    with suppress(OSError), home.log.open("rb") as log:
        log.seek(logged_bytes)
        said = log.read(COMPLAINT_BYTES_MAX).decode(errors="replace").strip()
    said = said or f"`{manager.log_command() or 'creche serve'}` may say why."
    return f"The service could not start the daemon.\n{said}"


def _launch(home: Home, polls: Iterator[None], options: Sequence[str] = ()) -> None:
    process = subprocess.Popen(
        serve_command(*options),
        cwd="/",
        env=daemon_environment(home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stderr
    with process.stderr:  # from then on, the log file alone has what the daemon says
        for _ in polls:
            if record := home.live_record():
                if record.pid != process.pid:  # or it might yet win, after the winner is stopped
                    process.kill()
                    process.wait()
                return
            if (status := process.poll()) is not None:
                if home.is_locked():
                    return
                said = process.stderr.read(COMPLAINT_BYTES_MAX).decode(errors="replace").strip()
                raise ClientError(f"The daemon could not start.\n{said or f'Status {status}.'}")


def stop(home: Home) -> Holder | None:
    """Stop the daemon, wait until it has let go of the home, and say which one it was."""
    asked: Holder | None = None
    for _ in polling(STOP_SECONDS_MAX):
        if not home.is_locked():
            return asked
        holder = home.holder()
        if asked and holder not in (asked, None):  # a service manager has started another
            return asked
        if holder and not asked:
            _ask_to_stop(home, asked := holder)
    if asked is None:
        raise ClientError(f"Something holds {home.lock}, and has not said what it is.")
    raise ClientError(
        f"The daemon has not stopped after {STOP_SECONDS_MAX:.0f} s. "
        f"`kill -9 {asked.pid}` ends it, and loses nothing that it has acknowledged."
    )


def call_off_restart(home: Home) -> None:
    """A daemon that has just died is about to be started again by its service."""
    try:
        if not (service := installed(home)):
            return
        service.manager.state()
    except ClientError:  # as under cron or su, where the user's manager is out of reach
        return
    service.manager.stop()


def _ask_to_stop(home: Home, holder: Holder) -> None:
    if record := home.live_record():
        request = Request("POST", "/server/shutdown", body={"instance_id": holder.instance_id})
        with suppress(ClientError):
            attach(record, STOP_REPLY_SECONDS_MAX)
            exchange(record, request, STOP_REPLY_SECONDS_MAX)
            return
    # It is starting, is stuck or is of another release. A pid is good only while it has the lock.
    if holder.pid > 0 and home.is_locked() and home.holder() == holder:
        with suppress(ProcessLookupError):
            os.kill(holder.pid, signal.SIGTERM)
