"""The folder that tools work in, and its virtual environment."""

from __future__ import annotations

import os

from .calls import Refusal


class Replaced(Exception):
    """A folder that the sandbox was made around has gone."""


class Workspace:
    def __init__(self, path: str, confined: bool, installation: list[str]) -> None:
        self.path = path
        self._is_mount = confined and os.access(path, os.W_OK)
        self._protected = [
            each
            for each in installation
            if confined and os.path.exists(each) and not os.access(each, os.W_OK)
        ]
        self.venv = os.path.join(path, ".venv")
        self.venv_python = os.path.join(self.venv, "bin", "python")

    def check(self) -> None:
        if self._is_mount and not (os.access(self.path, os.W_OK) and os.stat(self.path).st_nlink):
            raise Replaced("the workspace was removed or replaced")
        # A read-only mount goes with the folder that it is on.
        if any(os.access(each, os.W_OK) for each in self._protected):
            raise Replaced("creche was reinstalled")
        if not os.path.isdir(self.path):
            raise Refusal(
                f"The workspace {self.path} is missing or not a folder. "
                "Ask the user to restore it, or to move the session."
            )

    def resolve(self, path: str) -> str:
        return os.path.join(self.path, os.path.expanduser(path))

    def environment(self, activate: bool = True) -> dict[str, str]:
        """Made anew for each process, because a .venv can come and go."""
        environment = {**os.environ, "PWD": self.path, "TERM": "dumb", "PYTHONUNBUFFERED": "1"}
        if activate and os.access(self.venv_python, os.X_OK):
            path = environment.get("PATH", os.defpath)
            environment["PATH"] = os.path.dirname(self.venv_python) + os.pathsep + path
            environment["VIRTUAL_ENV"] = self.venv
            environment.pop("PYTHONHOME", None)
        return environment
