"""Putting the user's settings and toolchains in the agent's home.

It is done from inside, since an agent may have left any link there for the daemon to follow.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from . import syscalls

LINKS_NAME = ".creche-links"


def furnish(orders: dict[str, Any]) -> None:
    home, wanted = os.environ["HOME"], orders["links"]
    links = {name: target for name, target in wanted.items() if name not in orders["grants"]}
    with suppress(OSError, ValueError, TypeError):
        for name in set(json.loads(_read(os.path.join(home, LINKS_NAME)))) - set(links):
            with suppress(OSError):
                if os.path.islink(path := _place(home, name)):
                    os.unlink(path)
    for name, text in orders["files"].items():
        with suppress(OSError):
            if name not in links:
                _write(_place(home, name), os.fsencode(text))
    for name in orders["grants"]:  # Only now, or those copies would replace the user's own files.
        try:
            _mount(_place(home, name), os.path.realpath(wanted[name]))
        except OSError:
            links[name] = wanted[name]
    for name, target in links.items():
        with suppress(OSError):
            _link(_place(home, name), target)
    with suppress(OSError):
        _write(os.path.join(home, LINKS_NAME), json.dumps(sorted(links)).encode())
    for source, copy in orders["copies"].items():
        import shutil  # Only now, since few repositories have hooks.

        with suppress(OSError):
            shutil.copytree(source, copy, symlinks=True, dirs_exist_ok=True)


def _place(home: str, name: str) -> str:
    """Never beyond a link, where the user's own file of that name may be writable."""
    if os.path.realpath(folder := os.path.dirname(path := os.path.join(home, name))) != folder:
        raise NotADirectoryError(folder)
    os.makedirs(folder, exist_ok=True)
    return path


def _mount(path: str, target: str) -> None:
    """Unlike a link, this leaves the home as it is for the project's other sessions."""
    if not os.path.lexists(path):
        os.mkdir(path) if os.path.isdir(target) else os.mknod(path)
    syscalls.mount(target, path)


def _link(path: str, target: str) -> None:
    if not (os.path.islink(path) and os.readlink(path) == target):
        with suppress(FileNotFoundError):
            os.rename(path, f"{path}.{os.urandom(3).hex()}.old")
        os.symlink(target, path)


def _read(path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        return file.read(1024 * 1024) or b""


def _write(path: str, data: bytes) -> None:
    with suppress(OSError):
        if _read(path) == data:
            return
    with open(staged := f"{path}.{os.urandom(3).hex()}", "xb") as file:
        file.write(data)
    os.replace(staged, path)
