"""The service of a home, and the managers that can run one: systemd and launchd."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from daemon.client.errors import ClientError
from daemon.client.launching import environment_without_keys, polling
from daemon.home import Home
from daemon.listening import Listening

CALL_SECONDS_MAX = 30.0
COMPLAINT_CHARS_MAX = 2000
KILL_AFTER_SECONDS = 15
"""How long a manager lets the daemon take to stop."""
NAME_DIGITS = 8
LAUNCHD_RESTART_SECONDS = 5
SYSTEMD_RESTART_SECONDS = 2
STARTS_MAX = 10
STARTS_WINDOW_SECONDS = 120


class ManagerError(ClientError):
    """The manager cannot be reached, or has refused."""


class State(NamedTuple):
    words: str
    """The manager's own."""
    phase: Literal["started", "stopped", "failed"]
    """Under systemd, `started` includes the pause before a restart."""
    pid: int | None
    starts_at_login: bool


class Manager(ABC):
    kind: ClassVar[str]
    program: ClassVar[str]

    def __init__(self, file: Path) -> None:
        self.file = file

    @staticmethod
    @abstractmethod
    def file_for(name: str) -> Path: ...

    @abstractmethod
    def render(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def enable(self) -> None:
        """Take up the file as it is now, for the next start and for each login."""

    @abstractmethod
    def start(self) -> None:
        """Harmless if it runs already."""

    @abstractmethod
    def stop(self) -> None:
        """Also calls off a restart that is due. Harmless if it is stopped or unknown."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the file, even if the manager cannot then be told."""

    def outlives_logout(self) -> bool | None:
        """None if that is unknown, or is not the user's to choose."""
        return None

    def log_command(self) -> str | None:
        """Shows what a daemon said before it had a log of its own."""
        return None


def call(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            env=environment_without_keys(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=CALL_SECONDS_MAX,
        )
    except subprocess.TimeoutExpired:
        why = f"no answer in {CALL_SECONDS_MAX:.0f} s"
    except OSError as error:
        why = str(error.strerror)
    else:
        if done.returncode == 0:
            return done.stdout
        why = done.stderr.strip()[:COMPLAINT_CHARS_MAX] or f"status {done.returncode}"
    raise ManagerError(f"`{shlex.join(command)}` failed: {why}")


_UNIT = """\
# `creche service install` writes this file afresh. Add to it with `systemctl --user edit`.
[Unit]
Description=creche, which runs coding agents
StartLimitIntervalSec={window}
StartLimitBurst={starts}

[Service]
Type=exec
ExecStart={command}
{environment}
WorkingDirectory=/
SyslogIdentifier=creche
Restart=on-failure
# Which systemd would take for a clean exit.
RestartForceExitStatus=SIGHUP
RestartSec={restart}
# The daemon stops its own tools, once it has recorded why.
KillMode=mixed
TimeoutStopSec={kill}
# A tool that runs out of memory must not take every session with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def _word(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%")
    return escaped if re.fullmatch(r"[\w/.:=,+-]+", text, re.ASCII) else f'"{escaped}"'


def _command_line(command: Sequence[str]) -> str:
    # systemd refuses these in a program's path however they are quoted, or reads `$` two ways.
    if re.search(r"""["'\\$]""", command[0]):
        command = ["/bin/sh", "-c", 'exec "$@"', "creche", *command]
    # Only here is `$` special: not in Environment=.
    return " ".join(_word(word.replace("$", "$$")) for word in command)


def _systemctl(*arguments: str) -> str:
    return call("systemctl", "--user", *arguments)


class Systemd(Manager):
    kind, program = "systemd", "systemctl"

    @staticmethod
    def file_for(name: str) -> Path:
        named = os.environ.get("XDG_CONFIG_HOME", "")
        folder = Path(named) if os.path.isabs(named) else Path.home() / ".config"
        return folder / "systemd/user" / f"{name}.service"

    def render(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        pairs = (_word(f"{name}={value}") for name, value in variables.items())
        return _UNIT.format(
            command=_command_line(command),
            environment="\n".join(f"Environment={pair}" for pair in pairs),
            window=STARTS_WINDOW_SECONDS,
            starts=STARTS_MAX,
            restart=SYSTEMD_RESTART_SECONDS,
            kill=KILL_AFTER_SECONDS,
        ).encode()

    def state(self) -> State:
        wanted = "--property=ActiveState,SubState,MainPID,UnitFileState"
        shown = dict(re.findall(r"(?m)^(\w+)=(.*)$", _systemctl("show", wanted, self.file.name)))
        active, pid = shown.get("ActiveState"), shown.get("MainPID", "")
        return State(
            f"{active} ({shown.get('SubState')})",
            "failed" if active == "failed" else "stopped" if active == "inactive" else "started",
            int(pid) or None if pid.isdecimal() else None,
            shown.get("UnitFileState") == "enabled",
        )

    def enable(self) -> None:
        # By path, which also links it in if the manager's XDG_CONFIG_HOME is not this shell's.
        _systemctl("enable", str(self.file))
        _systemctl("daemon-reload")

    def start(self) -> None:
        self._forgive()
        _systemctl("start", self.file.name)

    def stop(self) -> None:
        if self.state().phase == "started":
            _systemctl("stop", self.file.name)

    def remove(self) -> None:
        try:
            self._forgive()
            _systemctl("disable", self.file.name)
        finally:
            (self.file.parent / "default.target.wants" / self.file.name).unlink(missing_ok=True)
            self.file.unlink(missing_ok=True)
        _systemctl("daemon-reload")

    def outlives_logout(self) -> bool | None:
        with suppress(ManagerError):
            shown = call("loginctl", "show-user", str(os.getuid()), "--property=Linger")
            return shown.strip() == "Linger=yes"
        return None

    def log_command(self) -> str:
        return f"journalctl --user --unit {self.file.name}"

    def _forgive(self) -> None:
        """A unit that has used up its starts refuses even one that is asked for."""
        with suppress(ManagerError):  # as when it is not loaded
            _systemctl("reset-failed", self.file.name)


def _domain() -> str:
    return f"gui/{os.getuid()}"


class Launchd(Manager):
    kind, program = "launchd", "launchctl"

    @property
    def _target(self) -> str:
        return f"{_domain()}/{self.file.stem}"

    @staticmethod
    def file_for(name: str) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"local.{name}.plist"

    def render(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        import plistlib  # late, since starting the daemon has no use for an XML parser

        agent = {
            "Label": self.file.stem,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(variables),
            "WorkingDirectory": "/",
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": LAUNCHD_RESTART_SECONDS,
            "ExitTimeOut": KILL_AFTER_SECONDS,
            "ProcessType": "Interactive",  # or the agents' builds and tests would be throttled
        }
        return plistlib.dumps(agent, sort_keys=False)

    def state(self) -> State:
        is_disabled = re.search(
            rf'"{re.escape(self.file.stem)}" => (disabled|true)',
            call("launchctl", "print-disabled", _domain()),
        )
        printed = self._printed() or ""
        words = re.search(r"(?m)^\s*state = (.+)$", printed)
        pid = re.search(r"(?m)^\s*pid = (\d+)$", printed)
        return State(
            words[1] if words else "not loaded",
            "started" if pid else "stopped",
            int(pid[1]) if pid else None,
            not is_disabled,
        )

    def enable(self) -> None:
        call("launchctl", "enable", self._target)

    def start(self) -> None:
        if self._printed() is None:
            try:
                call("launchctl", "bootstrap", _domain(), str(self.file))
            except ManagerError:
                if self._printed() is None:  # or another command got there first
                    raise
        call("launchctl", "kickstart", self._target)

    def stop(self) -> None:
        """Unloads it, since launchd reads the file only when it loads it."""
        if self._printed() is None:
            return
        call("launchctl", "bootout", self._target)
        # `bootout` returns while the daemon is still stopping, and until then `bootstrap` fails.
        if not any(self._printed() is None for _ in polling(KILL_AFTER_SECONDS * 2)):
            raise ManagerError(f"launchd has not unloaded {self._target}. Try again.")

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def _printed(self) -> str | None:
        try:
            return call("launchctl", "print", self._target)
        except ManagerError:
            return None


MANAGERS: tuple[type[Manager], ...] = (Launchd, Systemd)


class Service(NamedTuple):
    manager: Manager
    listening: Listening

    def record(self, home: Home) -> bytes:
        """The contents of service.json."""
        fields = {"manager": self.manager.kind, "file": str(self.manager.file)}
        fields |= {"home": os.path.realpath(home.root)}
        return json.dumps(fields | self.listening._asdict(), indent=2).encode() + b"\n"


def installed(home: Home) -> Service | None:
    """None also if its file was deleted by hand, or this home is a copy of the one that it runs."""
    try:
        fields = json.loads(home.service.read_bytes())
        manager = {each.kind: each for each in MANAGERS}[fields["manager"]](Path(fields["file"]))
        lists = tuple(fields["public_hosts"]), tuple(fields["origins"])
        listening = Listening(fields["host"], fields["port"], *lists)
        is_ours = fields["home"] == os.path.realpath(home.root)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise ClientError(
            f"{home.service} is damaged. Run `creche service install` or `uninstall`."
        ) from None
    return Service(manager, listening) if is_ours and manager.file.exists() else None


def native_manager(home: Home) -> Manager | None:
    for manager in MANAGERS:
        if shutil.which(manager.program):
            return manager(manager.file_for(_name(home)))
    return None


def _name(home: Home) -> str:
    """Each home has a service of its own."""
    root = os.path.realpath(home.root)
    if root == os.path.realpath(Path.home() / ".creche"):
        return "creche"
    return f"creche-{hashlib.sha256(os.fsencode(root)).hexdigest()[:NAME_DIGITS]}"
