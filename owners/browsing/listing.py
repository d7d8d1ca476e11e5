"""A page of a folder's subfolders. All of this blocks."""

import heapq
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import frozen

from owners import folders
from owners.refusal import Refusal
from owners.runtime import workspaces
from owners.text import mend

Vcs = Literal["git", "jj"]


@frozen
class Child:
    name: str
    location: str
    vcs: Vcs | None
    modified_at: int | None
    hidden: bool


@frozen
class Listing:
    directory: str
    parent: str | None
    home: str | None
    children: list[Child]


def alphabetical(name: str) -> tuple[str, str]:
    return name.casefold(), name


def is_nameable(path: str) -> bool:
    """Whether a client could be told this path, and ask for it in turn."""
    return len(path) <= workspaces.WORKSPACE_CHARS_MAX and mend(path) == path


def read(location: Path, after: str, limit: int) -> Listing:
    """The first `limit` subfolders whose names sort after `after`."""
    folder = Path(_canonical(location))
    page = heapq.nsmallest(limit, _subfolders(folder, after), key=lambda sub: alphabetical(sub[0]))
    parent = None if folder.parent == folder else str(folder.parent)
    return Listing(str(folder), parent, _home(), [_describe(*subfolder) for subfolder in page])


def enclosing_repository(folder: Path) -> tuple[Vcs, Path] | None:
    """The nearest one. Where jj and git share a root, git is the one that we can read."""
    for root in (folder, *folder.parents):
        if os.path.exists(root / ".git"):
            return "git", root
        if os.path.isdir(root / ".jj"):
            return "jj", root
    return None


def _canonical(location: str | Path) -> str:
    path = Path(os.path.expanduser(location))
    workspaces.require_folder(path)  # the system gives up on a chain of links; `realpath` recurses
    return workspaces.canonical(path)


def _home() -> str | None:
    try:
        return _canonical("~")
    except (OSError, Refusal):
        return None


def _subfolders(folder: Path, after: str) -> Iterator[tuple[str, str]]:
    """The name and canonical location of each that could be a workspace."""
    start = alphabetical(after)
    for entry in folders.scan(folder):
        with suppress(OSError, Refusal):
            if (
                entry.kind != "file"
                and alphabetical(entry.name) > start
                and is_nameable(entry.path)
            ):
                yield entry.name, _canonical(entry.path) if entry.kind == "symlink" else entry.path


def _describe(name: str, location: str) -> Child:
    vcs: Vcs | None = None
    if os.path.isdir(f"{location}/.jj"):
        vcs = "jj"
    elif os.path.exists(f"{location}/.git"):  # a file, in a linked worktree or a submodule
        vcs = "git"
    modified_at = None
    with suppress(OSError):
        modified_at = folders.date_ms(os.stat(location).st_mtime)
    return Child(name, location, vcs, modified_at, hidden=name.startswith("."))
