"""The system-call sequences behind every durable file."""

import errno
import fcntl
import os
from pathlib import Path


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
