"""`creche backup`"""

import os
import shlex
import tarfile
import tempfile
from datetime import datetime
from pathlib import Path

from daemon.cli.screen import Screen
from daemon.cli.upkeep import snapshot
from daemon.cli.wording import counted
from daemon.client.errors import ClientError
from daemon.home import Home
from store.files import sync, sync_directory

SUFFIXES = (".tar.gz", ".tgz")
COMPRESSION_LEVEL = 3


def _archive_path(home: Home, destination: Path) -> Path:
    path = destination.resolve()
    if path.is_dir():
        path /= f"creche-{datetime.now():%Y%m%d-%H%M%S}.tar.gz"
    if not (path.name.endswith(SUFFIXES) and path.parent.is_dir()):
        raise ClientError(f"Give a folder that exists, or a new .tar.gz file in one: not {path}.")
    if path.is_relative_to(home.root.resolve()):
        raise ClientError(f"A backup inside {home.root} would be lost with it. Put it elsewhere.")
    _require_free(path)
    return path


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise ClientError(f"{path} exists, and is left as it is. Choose another name.")


def _private(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o700 if member.isdir() else 0o600
    return member


def _pack(folder: Path, archive: Path) -> None:
    with open(os.open(archive, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        with tarfile.open("creche.tar", "w:gz", file, compresslevel=COMPRESSION_LEVEL) as tar:
            for path in sorted(folder.iterdir()):
                tar.add(path, path.name, filter=_private)
        file.flush()
        sync(file.fileno())


def back_up(home: Home, screen: Screen, destination: Path, as_json: bool) -> None:
    """The archive gets its name only once it is whole and on disk."""
    if not home.database.exists():
        raise ClientError(f"There is nothing to back up: {home.root} has no database yet.")
    path = _archive_path(home, destination)
    screen.hint("Copying…")
    try:
        with tempfile.TemporaryDirectory(prefix=".creche-backup-", dir=path.parent) as scratch:
            copy, archive = Home(Path(scratch, "home")), Path(scratch, "archive")
            copy.root.mkdir()
            sessions = snapshot.take(home, copy)
            _pack(copy.root, archive)
            _require_free(path)
            archive.rename(path)
    except OSError as error:
        raise ClientError(
            f"No backup was made: {error}. Check the space and the permissions of {path.parent}."
        ) from None
    sync_directory(path.parent)
    size, root = path.stat().st_size, shlex.quote(str(home.root))
    if as_json:
        screen.json({"path": str(path), "bytes": size, "sessions": sessions})
        return
    screen.result(str(path))
    screen.note(
        f"Saved {counted(sessions, 'session')} in {size / 2**20:,.2f} MiB, with your API keys. "
        f"To restore:\n  creche stop && mv {root} {root}.old\n"
        f"  mkdir -m 700 {root} && tar -xzf {shlex.quote(str(path))} -C {root}"
    )
