"""A page of a folder's subfolders. All of this blocks."""

import heapq
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import frozen

from owners.common.text import mend
from owners.workspace import folders, threads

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
    return len(path) <= threads.WORKSPACE_CHARS_MAX and mend(path) == path


def read(folder: Path, after: str, limit: int) -> list[Child | folders.Entry]:
    """The first `limit` that may be subfolders. What may lie on another disk is left untouched."""
    start, mounted = alphabetical(after), threads.mounts()
    entries = (
        entry
        for entry in folders.scan(folder)
        if entry.kind != "file" and alphabetical(entry.name) > start and is_nameable(entry.path)
    )
    return [
        entry
        if entry.kind == "symlink" or entry.path in mounted
        else describe(Path(entry.path), entry.name)
        for entry in heapq.nsmallest(limit, entries, key=lambda entry: alphabetical(entry.name))
    ]


def enclosing_repository(folder: Path) -> tuple[Vcs, Path] | None:
    """The nearest one. Where jj and git share a root, git is the one that we can read."""
    for root in (folder, *folder.parents):
        if os.path.exists(root / ".git"):
            return "git", root
        if os.path.isdir(root / ".jj"):
            return "jj", root
    return None


def describe(folder: Path, name: str) -> Child:
    vcs: Vcs | None = None
    if os.path.isdir(folder / ".jj"):
        vcs = "jj"
    elif os.path.exists(folder / ".git"):  # a file, in a linked worktree or a submodule
        vcs = "git"
    modified_at = None
    with suppress(OSError):
        modified_at = folders.date_ms(folder.stat().st_mtime)
    return Child(name, str(folder), vcs, modified_at, hidden=name.startswith("."))
