"""The folder that `git commit` writes, found without trusting what an agent may have written."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from owners.workspace import folders
from owners.workspace.sandbox.mounts import real

FILE_BYTES_MAX = 64 * 1024


@frozen
class Repository:
    top: Path
    store: Path  # `.git`, or the folder that stands for it.
    controls: list[Path]  # What tells git which programs to run.


def find_repository(workspace: Path, is_writable: Callable[[Path], bool]) -> Repository | None:
    # A repository of dotfiles at `~` is no part of every project below it.
    beyond = {home := real(Path.home()), *home.parents}
    for top in (workspace, *(folder for folder in workspace.parents if folder not in beyond)):
        try:
            status = (top / ".git").lstat()
        except OSError:
            continue
        if status.st_uid != os.geteuid():
            return None
        if stat.S_ISREG(status.st_mode):
            return _follow(top, is_writable)
        if stat.S_ISDIR(status.st_mode) and _is_store(top / ".git"):
            return Repository(top, top / ".git", _controls(top / ".git"))
    return None


def _follow(top: Path, is_writable: Callable[[Path], bool]) -> Repository | None:
    """A `.git` file can name any folder. It counts only if that folder names it in return."""
    pointer = top / ".git"
    own = real(top / _read(pointer).removeprefix("gitdir: "))
    if own.parent.name == "worktrees" and real(own / _read(own / "gitdir")) == pointer:
        store = own.parent.parent
        if _is_store(store) and (is_writable(store) or not is_writable(own)):
            links = [own / name for name in ("gitdir", "commondir", "config.worktree")]
            return Repository(top, store, [pointer, *links, *_controls(store)])
    submodule = re.search(r"^\s*worktree = (.+)$", _read(own / "config"), re.MULTILINE)
    if submodule and real(own / submodule[1]) == top and _is_store(own):
        return Repository(top, own, [pointer, *_controls(own)])
    return None


def _is_store(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))


def _controls(store: Path) -> list[Path]:
    return [store / name for name in ("hooks", "config", "config.worktree")]


def _read(path: Path) -> str:
    try:
        # Its last name is not followed, since merely to open a device can set it going.
        with (
            folders.opened(real(path.parent) / path.name) as fd,
            open(fd, "rb", closefd=False) as file,
        ):
            return os.fsdecode(file.read(FILE_BYTES_MAX) or b"").partition("\0")[0].strip()
    except OSError:
        return ""
