"""Which of the user's environment variables a tool gets, and what they become in the sandbox."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from owners.common.secrets import REDACTED, SECRET_CHARS_MIN
from owners.settings.rules import looks_private
from owners.settings.secrets import is_secret, without_userinfo
from owners.workspace.sandbox import git
from owners.workspace.sandbox.layout import Layout
from owners.workspace.sandbox.mounts import SHARED, Access, Mounts, links_to, real
from owners.workspace.sandbox.toolchains import STORES

WITHHELD = "CRECHE_WITHHELD"

PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
INDEX = re.compile(r"INDEX|REGISTRY$|^GOPROXY$", re.IGNORECASE)

_CODE = ("PATH", "PYTHONPATH", "BASH_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
# Where a tool writes. Without the variable it uses its place under `~`.
_CACHE = re.compile(r"(?i)^((XDG_\w+|CARGO|GRADLE_USER|PNPM)_HOME|GOPATH|GOBIN|BUN_INSTALL)$|CACHE")
_OF_THE_DESKTOP = ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "OLDPWD")
# What these lead to is in its usual place under the agent's `~`.
_OF_SETTINGS = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", *(store[0] for store in STORES))
_OWN_PROGRAMS = (".local/bin", ".cargo/bin", "go/bin")
_OWN_LOOPBACK = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"


def without_secrets(environment: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    """A proxy keeps its password, since nothing would work without. An index just loses its own."""

    def is_private(name: str, value: str) -> bool:
        if PROXY.fullmatch(name):
            return False
        is_plain = value.startswith("/") or name == "LS_COLORS"
        if looks_private(name) or value == REDACTED or (not is_plain and is_secret("", value)):
            return True
        # A placeholder key such as "local" must not cost the kernel its PATH.
        return any(
            secret in value if len(secret) >= SECRET_CHARS_MIN else secret == value
            for secret in secrets
            if secret
        )

    kept = {}
    for name, given in environment.items():
        if not is_private(name, value := without_userinfo(given) if INDEX.search(name) else given):
            kept[name] = value
        elif name.startswith("GIT_CONFIG_VALUE_"):  # Git will not run with one of a set missing.
            kept[name] = ""
    return kept


def withheld(environment: Mapping[str, str], kept: Collection[str]) -> list[str]:
    """The names that the user could grant."""
    return sorted(name for name in environment if name not in kept and name[:7] != "CRECHE_")


def inside(
    environment: Mapping[str, str], layout: Layout, own_home: Path, temp: Path, proxy: str | None
) -> dict[str, str]:
    """With no `proxy` the sandbox is Landlock's, which has neither mounts nor a network. Blocks."""
    variables = {}
    for name, value in environment.items():
        if name in (*_OF_THE_DESKTOP, *_OF_SETTINGS) or (proxy and PROXY.fullmatch(name)):
            continue
        path = Path(value)
        if path.is_absolute() and ":" not in value:
            mounts, is_cache = layout.mounts, _CACHE.search(name)
            if is_cache and mounts.access(real(path)) is not Access.WRITE:
                continue
            if layout.user_home in path.parents and not (
                mounts.access(place := real(path)) in SHARED or mounts.shows(place)
            ):
                value = str(own_home / path.relative_to(layout.user_home))
        variables[name] = value
    programs = [
        *(str(own_home / each) for each in _OWN_PROGRAMS),
        environment.get("PATH", os.defpath),
    ]
    variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp))
    variables |= {"HOME": str(own_home), "PATH": ":".join(programs)}
    variables["NPM_CONFIG_PREFIX"] = str(own_home / ".local")
    if proxy:
        for name, value in (("http", proxy), ("https", proxy), ("no", _OWN_LOOPBACK)):
            variables |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}
    else:  # Java asks the system for both, and not the environment.
        places = shlex.join([f"-Duser.home={own_home}", f"-Djava.io.tmpdir={temp}"])
        variables["JAVA_TOOL_OPTIONS"] = (
            f"{variables.get('JAVA_TOOL_OPTIONS', '')} {places}".strip()
        )
    return git.with_settings(variables, *git.UNSIGNED, *git.token_settings(variables))


def outside(environment: Mapping[str, str], mounts: Mounts) -> dict[str, str]:
    """The environment, less its ways to code that the sandbox can write. This blocks."""
    safe = dict(environment)

    def is_safe(path: Path) -> bool:
        steps = (*links_to(path), real(path))
        return path.is_absolute() and Access.WRITE not in map(mounts.access, steps)

    for name in _CODE:
        if kept := [entry for entry in safe.pop(name, "").split(":") if is_safe(Path(entry))]:
            safe[name] = ":".join(kept)
    # Bash's own default PATH ends with the current folder.
    return git.with_settings({"PATH": os.defpath} | safe, *git.OUTSIDE)
