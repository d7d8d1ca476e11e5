"""What creche needs of a service manager."""

import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from daemon.client.errors import ClientError
from daemon.client.launching import environment_without_keys

CALL_SECONDS_MAX = 30.0
COMPLAINT_CHARS_MAX = 2000
KILL_AFTER_SECONDS = 15
"""How long a manager lets the daemon take to stop."""


class ManagerError(ClientError):
    """The manager cannot be reached, or has refused."""


class State(NamedTuple):
    words: str
    """The manager's own."""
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
