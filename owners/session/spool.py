"""Uncommitted output that was too large for a snapshot, kept in files for a short while.

A file outlives the actor and the commit, so a client can finish paging what its snapshot
promised. It is not synced: if it is lost, the client takes a new snapshot. A file's modification
time is set to its expiry.
"""

import os
from pathlib import Path

import trio

from owners.common.identity import Clock
from owners.common.refusal import Refusal

LIFETIME_MS = 15 * 60 * 1000
SPOOL_BYTES_MAX = 512 * 2**20


def expired() -> Refusal:
    detail = "This reference to unfinished output has expired. Take a new snapshot."
    return Refusal("gone", "active_output_expired", detail)


class Spool:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder, self._clock = folder, clock
        self._thread = trio.CapacityLimiter(1)

    async def keep(self, message_id: str, data: bytes) -> int:
        """Hold `data`, which extends whatever was kept under this ID. Returns the expiry."""
        try:
            return await trio.to_thread.run_sync(self._keep, message_id, data, limiter=self._thread)
        except OSError as error:
            detail = f"Cannot write to {self._folder}: {error.strerror}. Free some disk space."
            raise Refusal("unavailable", "storage_unavailable", detail) from None

    async def read(self, message_id: str, offset: int, count: int) -> bytes:
        def read() -> bytes:
            with (self._folder / message_id).open("rb") as file:
                return os.pread(file.fileno(), count, offset)

        try:
            data = await trio.to_thread.run_sync(read, limiter=self._thread)
        except FileNotFoundError:
            raise expired() from None
        if len(data) < count:
            raise expired()
        return data

    async def sweep(self) -> None:
        await trio.to_thread.run_sync(self._sweep, limiter=self._thread)

    def _keep(self, message_id: str, data: bytes) -> int:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path, expires_at = self._folder / message_id, self._clock() + LIFETIME_MS
        room = SPOOL_BYTES_MAX - self._sweep()
        with path.open("ab") as file:
            if len(missing := data[file.tell() :]) > room:
                detail = "Too much unfinished output is being paged. Retry when the turn has ended."
                raise Refusal("unavailable", "overloaded", detail)
            file.write(missing)
        os.utime(path, (expires_at / 1000, expires_at / 1000))
        return expires_at

    def _sweep(self) -> int:
        """Remove what has expired, and return the size of the rest."""
        kept = 0
        for path in self._folder.glob("*"):
            status = path.stat()
            if status.st_mtime * 1000 < self._clock():
                path.unlink()
            else:
                kept += status.st_size
        return kept
