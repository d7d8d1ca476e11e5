"""The ${...} references of other tools' files, filled in from this shell."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from daemon.cli import asking
from daemon.cli.screen import Screen
from daemon.client.decoding import Json
from daemon.client.errors import ClientError
from owners.settings.secrets import is_private_name

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.DOTALL)
# Gemini CLI also expands $NAME. Other tools do not, so it counts only where it is the whole value.
_BARE = re.compile(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)$")


class Expander:
    """For one server. It remembers which variables it read, and which of those are secret."""

    def __init__(self, folder: Path, screen: Screen, inputs: Mapping[str, Json] = {}) -> None:
        self._screen, self._inputs = screen, inputs
        self._answers: dict[str, str] = {}
        self._predefined = {
            **dict.fromkeys(
                ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(folder)
            ),
            "workspaceFolderBasename": folder.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        self.variables: set[str] = set()
        self.secrets: set[str] = set()

    def text(self, text: str, own: Collection[str] = ()) -> str:
        """A variable that only the server's `own` environment has is left for it to expand."""
        if re.search(r"\$\{[^{}]*\$\{", text):
            raise ClientError("It has one ${...} inside another, which is not expanded.")
        return _REFERENCE.sub(lambda found: self._look_up(found[1], own), text)

    def value(self, text: str) -> str:
        """Of a variable or a header."""
        return self.text(_BARE.sub(r"\1${\2}", text))

    def _look_up(self, reference: str, own: Collection[str]) -> str:
        if reference.startswith("input:"):
            return self._input(reference.removeprefix("input:"))
        found = _VARIABLE.fullmatch(reference)
        if predefined := self._predefined.get(found["name"] if found else reference):
            return predefined
        if not found:
            raise ClientError(f"${{{reference}}} cannot be expanded. Use ${{VARIABLE}} instead.")
        name, default = found["name"], found["default"]
        if not os.environ.get(name) and default is not None:
            value = default
        elif name in os.environ:
            value = os.environ[name]
            self.variables.add(name)
        elif name in own:
            return f"${{{name}}}"
        else:
            raise ClientError(f"The variable {name} is not set. Export it, and try again.")
        if is_private_name(name):
            self.secrets.add(value)
        return value

    def _input(self, name: str) -> str:
        """What VS Code would ask the user for."""
        declared, variable = self._inputs.get(name, {}), "INPUT_" + re.sub(r"\W", "_", name).upper()
        is_secret = bool(declared.get("password")) or is_private_name(name)
        value = self._answers.get(name) or os.environ.get(variable)
        if not value and asking.is_interactive():
            question = str(declared.get("description") or name)
            value = asking.ask(self._screen, question, is_secret=is_secret)
        if not (value := value or str(declared.get("default") or "")):
            raise ClientError(f"It needs ${{input:{name}}}. Export {variable}, or use a terminal.")
        self._answers[name] = value
        if is_secret:
            self.secrets.add(value)
        return value
