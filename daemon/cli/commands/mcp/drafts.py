"""A server as the user described it, and the definition that it becomes."""

import os
import re
from base64 import b64encode
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import unquote

from attrs import Factory, define, evolve

from daemon.cli import asking
from daemon.cli.render.screen import Screen
from daemon.client.decoding import Json
from daemon.client.errors import ClientError
from owners.settings import mcp, secrets
from owners.settings.secrets import is_private_name

TEXT_CHARS_MAX = 16384

_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.DOTALL)
# Gemini CLI also expands $NAME. Other tools do not, so it counts only where it is the whole value.
_BARE = re.compile(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)$")


@define(repr=False)
class Draft:
    """Every variable in it has been expanded."""

    command: list[str] = Factory(list)
    cwd: str | None = None
    url: str | None = None
    values: dict[str, str] = Factory(dict)
    """A command's variables, or a URL's headers."""
    known_secrets: set[str] = Factory(set)
    more: Json = Factory(dict)
    """Other fields of the definition."""


def _names_a_file_in(folder: Path, draft: Draft) -> bool:
    if mcp.names_a_relative_path(draft.command):
        return True
    return (
        any(value.startswith(("./", "../")) for value in draft.values.values())
        or any(
            os.path.exists(folder / word)
            or os.path.exists(folder / f"{word.replace('.', '/')}.py")  # as after python -m
            for word in mcp.words_in(draft.command[1:])
            if not word.startswith("/")
        )
    )


def anchored(draft: Draft, folder: Path, *, always: bool) -> Draft:
    """Tied to the folder if it needs that, so that its paths never mean another project's files."""
    if not draft.command or not (always or draft.cwd or _names_a_file_in(folder, draft)):
        return draft
    cwd = folder / os.path.expanduser(draft.cwd or ".")
    program, *arguments = draft.command
    if "/" in program:
        program = str(cwd / os.path.expanduser(program))  # links stay: a virtualenv's is one
    return evolve(draft, command=[program, *arguments], cwd=str(cwd))


def _without_user_info(draft: Draft) -> Draft:
    """What a URL holds before its @ is sent as this header anyway."""
    if not (draft.url and (found := _USER_INFO.search(draft.url))):
        return draft
    if "authorization" in map(str.lower, draft.values):
        raise ClientError("It has both a password in its URL and an Authorization header.")
    user, _, password = map(unquote, found[1].partition(":"))
    header = {"Authorization": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"}
    return evolve(draft, url=draft.url.replace(found[0], "", 1), values=draft.values | header)


def _check(draft: Draft) -> None:
    texts = [*draft.command, draft.cwd or "", draft.url or "", *draft.values.values()]
    if any(len(text) > TEXT_CHARS_MAX for text in texts):
        raise ClientError(f"It has a value of over {TEXT_CHARS_MAX:,} characters.")
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise ClientError("It has a value that is not UTF-8.")
    if draft.url is not None and not re.fullmatch(r"https?://[!-~]+", draft.url):
        raise ClientError("Its URL must be such as https://host/mcp.")


def definition(draft: Draft) -> Json:
    """A patch that states every field but the time limits, so that it can replace another."""
    _check(draft)
    draft = _without_user_info(draft)
    secret = {k: v for k, v in draft.values.items() if secrets.is_secret(k, v, draft.known_secrets)}
    public = {
        name: {"source": "literal", "value": value}
        for name, value in draft.values.items()
        if name not in secret
    }
    is_http = draft.url is not None
    used, unused = ("headers", "environment") if is_http else ("environment", "headers")
    return {
        "transport": "http" if is_http else "stdio",
        "command": None if is_http else os.path.expanduser(draft.command[0]),
        "arguments": draft.command[1:],
        "cwd": draft.cwd,
        "url": draft.url,
        used: public,
        unused: {},
        "secrets": {"bearer_token": None, used: secret, unused: {}},
        "bearer_token_env_var": None,
        "enabled": True,
        "enabled_tools": None,
        "disabled_tools": [],
    } | draft.more


def replacing(old: Json, new: Json) -> Json:
    """A merge patch keeps what it does not mention, so this also drops the old one's values."""
    patch = new | {"secrets": dict(new["secrets"])}
    for kind in ("environment", "headers"):
        patch[kind] = dict.fromkeys(old[kind]) | new[kind]
        patch["secrets"][kind] = dict.fromkeys(old["secret_presence"][kind]) | new["secrets"][kind]
    return patch


class Expander:
    """Fills in one server's ${...} from this shell, noting what it read, and what is secret."""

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
