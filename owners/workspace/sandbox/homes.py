"""The folders that outlast a kernel: an agent's `~` for each project, and `/tmp` for each session.

    homes/NAME-DIGEST/   home/, git/, and what the daemon keeps beside them
    tmp/SESSION/         tmp/

An agent writes only inside those inner folders. Everything here blocks.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from owners.workspace import folders

FOLDER_BYTES_MAX = 20 * 2**30
TOTAL_BYTES_MAX = 50 * 2**30
KEPT_SECONDS = {"homes": 90 * 24 * 3600, "tmp": 14 * 24 * 3600}

_DISCARDED = ".discarded-"


@frozen
class Folder:
    path: Path
    owner: str
    """The project's path, or the session's ID."""
    size: int
    used_at: float

    @property
    def is_home(self) -> bool:
        return self.path.parent.name == "homes"


def take_home(home: Path, project: Path, *, is_read_only: bool) -> Path:
    """A read-only session has another, or it could leave a program for the next one to run."""
    digest = hashlib.sha256(bytes(project)).hexdigest()[:12]
    name = re.sub(r"[^\w-]", "", project.name, flags=re.ASCII)[:24]
    return _take(home / "homes" / f"{name}-{digest}{'-r' * is_read_only}", "home", str(project))


def take_temp(home: Path, session_id: str) -> Path:
    return _take(home / "tmp" / session_id, "tmp", session_id)


def _take(folder: Path, inner: str, owner: str) -> Path:
    for each in (folder.parent, folder, folder / inner):
        each.mkdir(mode=0o700, exist_ok=True)
    (folder / inner).chmod(0o700)
    (folder / "owner").write_bytes(os.fsencode(owner))  # Its time is that of the last use.
    (folder / "size").unlink(missing_ok=True)
    return Path(os.path.realpath(folder))


def measure(home: Path, in_use: Collection[Path]) -> Iterator[Folder]:
    """Only what has been used since the last time is walked."""
    for kind in KEPT_SECONDS:
        for path in sorted((home / kind).glob("[!.]*/")):
            with suppress(OSError):
                owner, is_used = path / "owner", Path(os.path.realpath(path)) in in_use
                try:
                    size = int((path / "size").read_text())
                except (FileNotFoundError, ValueError):
                    size = disk_use(path)
                    if not is_used:
                        (path / "size").write_text(str(size))
                yield Folder(path, os.fsdecode(owner.read_bytes()), size, owner.stat().st_mtime)


def disk_use(folder: Path) -> int:
    size = 0
    for entry in folders.walk(Path(os.path.realpath(folder))):
        with suppress(OSError):
            status = os.lstat(entry.path)
            size += status.st_blocks * 512 // (status.st_nlink if entry.kind == "file" else 1)
    return size


def due(found: Sequence[Folder], now: float) -> Iterator[Folder]:
    """Those that are too old or too large, and then the least lately used until the rest fit."""
    total = 0
    for folder in sorted(found, key=lambda folder: -folder.used_at):
        is_old = folder.used_at < now - KEPT_SECONDS[folder.path.parent.name]
        if is_old or folder.size > min(FOLDER_BYTES_MAX, TOTAL_BYTES_MAX - total):
            yield folder
        else:
            total += folder.size


def discard(folder: Path) -> None:
    """Its name is free at once, so no kernel finds half of a cache."""
    with suppress(FileNotFoundError):
        folder.rename(folder.with_name(_DISCARDED + os.urandom(8).hex()))


def remove_discarded(home: Path) -> None:
    for kind in KEPT_SECONDS:
        for path in (home / kind).glob(f"{_DISCARDED}*"):
            folders.remove(path)
