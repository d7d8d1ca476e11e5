"""Copying a home that is in use into a folder that a daemon can start from."""

import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from daemon.client.errors import ClientError
from daemon.client.launching import polling
from daemon.home import Home
from owners.settings.files import RECORD
from owners.settings.groups import CREDENTIALS, SETTINGS
from store.database import REPAIR, StorageError, explain, open_reader, stamp_of
from store.files import write_private
from store.salvage import Losses, is_sound, salvage

PAGES_AT_A_TIME = 1024
SETTINGS_SECONDS_MAX = 10.0


def _identity(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _try_settings(root: Path) -> dict[str, bytes] | None:
    """The files as they were at one instant, or None if a save overlapped the reading.

    Only the daemon can take its settings lock. But a save renames a new file into place, so if
    both documents are the same files after the record was looked for as before, all three stood
    together then. With its record, a half-made save is finished by the restored daemon.
    """
    found, before = {}, {name: _identity(root / name) for name in (SETTINGS, CREDENTIALS)}
    with ExitStack() as held:  # which keeps their inodes from being used again
        for name in (SETTINGS, CREDENTIALS, RECORD):
            with suppress(FileNotFoundError):
                file = held.enter_context((root / name).open("rb"))
                if name == RECORD and os.fstat(file.fileno()).st_mode & 0o077:
                    # Our private copy would be trusted, where the daemon refuses this one.
                    raise ClientError(f"{root / name} is open to others. Run `creche doctor`.")
                found[name] = file.read()
        return found if all(_identity(root / name) == before[name] for name in before) else None


def read_settings(root: Path) -> dict[str, bytes]:
    for _ in polling(SETTINGS_SECONDS_MAX):
        if (found := _try_settings(root)) is not None:
            return found
    raise ClientError("The settings keep changing, so no backup was made. Try again.")


def _copy_database(source: Path, target: Path) -> int:
    """Returns how many sessions the copy holds."""
    target.touch(mode=0o600)
    try:
        with closing(open_reader(source)) as live, closing(sqlite3.connect(target)) as copy:
            live.execute("BEGIN")  # one snapshot, or each of the daemon's commits would restart it
            stamp_of(live)
            copy.execute("PRAGMA synchronous = OFF")  # it is the archive that is synced
            live.backup(copy, pages=PAGES_AT_A_TIME, progress=lambda *_: None)  # hears Ctrl-C
            live.rollback()
        if not is_sound(target) and _mend(target).tables:
            raise ClientError(f"No backup was made: {source} is damaged. {REPAIR}")
        with closing(sqlite3.connect(target)) as copy:
            return int(copy.execute("SELECT count(*) FROM sessions").fetchone()[0])
    except StorageError as error:
        raise ClientError(f"No backup was made. {error}") from None
    except sqlite3.Error as error:
        why = None if error.sqlite_errorcode == sqlite3.SQLITE_FULL else explain(error, source)
        raise ClientError(
            f"No backup was made. {why or f'Cannot copy {source}: {error}.'}"
        ) from None


def _mend(copy: Path) -> Losses:
    """Damage that is only in an index is no reason to have no backup."""
    from daemon.supervisor import SCHEMAS

    with tempfile.TemporaryDirectory(dir=copy.parent.parent) as scratch:
        return salvage(copy.rename(Path(scratch, copy.name)), copy, SCHEMAS)


def _copy_pastes(source: Path, target: Path) -> None:
    """A paste never changes, but an earlier pass may have caught it half written."""
    for path in source.glob("*/*"):
        copy = target / path.relative_to(source)
        with suppress(FileNotFoundError):  # its session has just been deleted
            is_new = not copy.exists() or copy.stat().st_size != path.stat().st_size
            if is_new and path.is_file() and not path.is_symlink():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)


def take(home: Home, copy: Home) -> int:
    """Returns how many sessions it holds."""
    # Both before and after, for the sessions that are deleted and the pastes that come meanwhile.
    _copy_pastes(home.root / "pastes", copy.root / "pastes")
    count = _copy_database(home.database, copy.database)
    _copy_pastes(home.root / "pastes", copy.root / "pastes")
    # After the database, so that no session's profile is newer than the settings.
    for name, data in read_settings(home.root).items():
        write_private(copy.root / name, data)
    with suppress(FileNotFoundError):
        write_private(copy.key, home.key.read_bytes())
    if record := home.last_record():  # for the port in webhooks' URLs. The token is made anew
        write_private(copy.record, json.dumps(record._replace(token="")._asdict()).encode())
    return count
