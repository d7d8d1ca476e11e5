"""Durable files: writing them, and noticing that one in use has been taken away."""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from store.database import StorageError


def sync(descriptor: int) -> None:
    """On macOS a plain fsync stops at the drive's cache, but some file systems have no other."""
    if (full := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def write_private(path: Path, data: bytes) -> None:
    """Create `path` afresh, for its owner's eyes only, and sync its contents (not its name)."""
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        sync(file.fileno())


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


class Displaced(StorageError):
    """The daemon must exit. Its successor can use whatever is there now."""

    def __init__(self, path: Path, fate: str = "deleted, moved or replaced") -> None:
        super().__init__(
            f"{path} was {fate} while the daemon was using it, so the daemon is stopping. "
            "Retry, and the next one will start from what is there now.",
            maybe_committed=True,
        )


def _identity(path: Path, is_constant: bool) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        detail = f"Cannot use {path}: {error.strerror}. Check the disk and its permissions."
        raise StorageError(detail, maybe_committed=True) from None
    return status.st_dev, status.st_ino, status.st_mtime_ns * is_constant


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


class Held:
    """Names, each with the file that it must go on naming. Any thread may use it.

    An open file goes on taking writes when its name has gone, and every sync succeeds. Only a look
    at the name tells that the next daemon would not find them.
    """

    def __init__(self) -> None:
        self._files: dict[Path, tuple[int, ...] | None] = {}
        self._constants: dict[Path, bytes] = {}
        self._lock = threading.RLock()

    def add(self, path: Path, *, is_constant: bool = False) -> None:
        """A constant file must go on saying the same, whichever file that is."""
        with self._lock:
            self._files[path] = _identity(path, is_constant)
            if is_constant:
                self._constants[path] = _content(path)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[None]:
        """For a constant file that we write ourselves."""
        with self._lock:
            self.check()
            try:
                yield
            finally:
                self.add(path, is_constant=True)

    def check(self) -> None:
        with self._lock:
            for path, identity in self._files.items():
                if (now := _identity(path, path in self._constants)) != identity:
                    if not self._constants.get(path) or _content(path) != self._constants[path]:
                        raise Displaced(path)
                    self._files[path] = now
