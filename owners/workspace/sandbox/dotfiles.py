"""The user's settings that an agent gets: git's identity, and which indexes and versions to use.

Each is rewritten with only the statements that are known to say those things.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from owners.settings.secrets import may_hold_credential, without_userinfo
from owners.workspace.sandbox.git import Git

FILE_BYTES_MAX = 256 * 1024

CARGO_CONFIG = ".cargo/config.toml"
_FILTERED = (
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
    *(".npmrc", ".config/pnpm/rc", ".yarnrc.yml", ".bunfig.toml"),
    *(CARGO_CONFIG, ".rustup/settings.toml", ".config/go/env", ".config/mise/config.toml"),
)
_COPIED = (".tool-versions", ".nvm/alias/default", ".config/git/ignore")

_MOVED_BY = {
    ".config": "XDG_CONFIG_HOME",
    ".cargo": "CARGO_HOME",
    ".rustup": "RUSTUP_HOME",
    ".nvm": "NVM_DIR",
}

_WANTED = re.compile(
    r"index|registr|mirror|channel|^source\.|find-links|trusted-host|native-tls|ssl_verify"
    r"|(^|\.)(cert|cafile|cainfo)$|ignore-scripts|release-age|exclude-newer"
    r"|^\.GO(PROXY|PRIVATE|NOSUMDB|SUMDB|TOOLCHAIN)$|^tools\.|^\.(default_\w+|profile|version)$",
    re.IGNORECASE,
)
_HEADER = re.compile(r"\s*\[+(?P<section>[^][,]+)\]+\s*$")
_KEY = re.compile(r"\s*(?![^\s=]*://)(?P<assigned>[^\s=]+)\s*=|(?P<in_yaml>[\w-]+):(\s|$)")
_COMMENT = re.compile(r"(^|\s)[#;].*")
_URL_HOST = re.compile(r"https?://([\w.-]+)")

_FROM_GIT = (
    r"^(user\.(name|email)|core\.(excludesfile|autocrlf|eol)|init\.defaultbranch|filter\.lfs\..*)$"
)


def _statements(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Each of INI, TOML or YAML with its lines, under `section.key`. A heading has no name."""
    section, name, lines = "", None, list[str]()
    for line in filter(str.strip, (_COMMENT.sub("", line) for line in text.splitlines())):
        heading, key = _HEADER.match(line), _KEY.match(line)
        if heading or key:
            yield name, lines
            section = heading["section"] if heading else section
            name, lines = key and f"{section}.{key['assigned'] or key['in_yaml']}", []
        elif name is None:
            continue
        lines.append(line)
    yield name, lines


def without_credentials(text: str) -> str:
    kept = []
    for name, lines in _statements(without_userinfo(text)):
        statement = "".join(f"{line}\n" for line in lines)
        if (name is None or _WANTED.search(name)) and not may_hold_credential(statement):
            kept.append(statement)
    return "".join(kept)


def hosts_in(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(host.lower() for text in texts for host in _URL_HOST.findall(text))


def read(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(FILE_BYTES_MAX).decode("utf-8-sig", "replace")
    return None


def for_agent(
    user_home: Path, workspace: Path, environment: Mapping[str, str], git: Git | None
) -> dict[str, str]:
    """By their names in the agent's home. This blocks."""
    files = {}
    for name in (*_FILTERED, *_COPIED):
        top, _, rest = name.partition("/")
        path = user_home / (environment.get(_MOVED_BY.get(top, "")) or top) / rest
        if (text := read(path)) is not None:
            files[name] = without_credentials(text) if name in _FILTERED else text
    # What `pip install --user` put on PATH looks for its packages under `~`.
    for packages in user_home.glob(".local/lib/python3*/site-packages"):
        files[f"{packages.relative_to(user_home)}/user.pth"] = f"{packages}\n"
    if git:
        settings = git.users_settings(workspace, environment, _FROM_GIT)
        if ignored := settings.pop("core.excludesfile", None):
            path = user_home / re.sub("^~/", "", ignored)
            files[".config/git/ignore"] = read(path) or ""
        files[".gitconfig"] = "".join(map(_git_statement, settings.items()))
    return files


def _git_statement(setting: tuple[str, str]) -> str:
    (section, _, key), value = setting[0].rpartition("."), re.sub(r'["\\]', r"\\\g<0>", setting[1])
    return f'[{section}]\n\t{key} = "{value.replace(os.linesep, " ")}"\n'
