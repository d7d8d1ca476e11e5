"""Limits that keep a disk which has hung from taking what the others need.

A thread that touches such a disk cannot be called back. So the disk must be known beforehand, from
the folder's name alone, and be given only a share.
"""

import os
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import lru_cache
from pathlib import Path
from typing import cast
from weakref import WeakValueDictionary

import trio

HUNG_DISKS_MAX = 8
"""Until this many hold their whole share, the rest go on."""

MOUNT_TABLE = Path("/proc/self/mountinfo")  # Reading it touches none of the mounts.

Mounts = Mapping[str, str]
"""The device that is mounted at each place."""


@lru_cache(maxsize=1)
def parse_mounts(table: bytes) -> Mounts:
    def unescape(place: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), place))

    rows = (line.split(b" ") for line in table.split(b"\n") if line)
    return {unescape(row[4]): row[2].decode() for row in rows}


def mounts() -> Mounts:
    with suppress(OSError):
        return parse_mounts(MOUNT_TABLE.read_bytes())
    return {}


def disk_of(real_path: str, mounted: Mounts) -> str:
    place = real_path
    while place and place not in mounted:
        place = place.rpartition("/")[0]
    # With no table, as on macOS, the first two names tell /Volumes/nas from /Users/me.
    return mounted.get(place or "/") or "/".join(real_path.split("/")[:3])


class _Together(AbstractAsyncContextManager[None, None]):
    """Several limiters as one. The narrowest comes first, so that waiting holds no wider one."""

    def __init__(self, *limiters: trio.CapacityLimiter) -> None:
        self._limiters = limiters

    async def acquire_on_behalf_of(self, borrower: object) -> None:
        for count, limiter in enumerate(self._limiters):
            try:
                await limiter.acquire_on_behalf_of(borrower)
            except BaseException:
                _Together(*self._limiters[:count]).release_on_behalf_of(borrower)
                raise

    def release_on_behalf_of(self, borrower: object) -> None:
        for limiter in self._limiters:
            limiter.release_on_behalf_of(borrower)

    async def __aenter__(self) -> None:
        await self.acquire_on_behalf_of(self)

    async def __aexit__(self, *exception: object) -> None:
        self.release_on_behalf_of(self)


class Shares:
    """So many at once for a folder, for its disk, and for `HUNG_DISKS_MAX` disks in all."""

    def __init__(self, per_folder: int, per_disk: int) -> None:
        self._per_folder, self._per_disk = per_folder, per_disk
        self._folders = WeakValueDictionary[str, trio.CapacityLimiter]()
        self._disks = WeakValueDictionary[str, trio.CapacityLimiter]()
        self._all = trio.CapacityLimiter(per_disk * HUNG_DISKS_MAX)

    def of(self, folder: str, real_place: str | None = None) -> trio.CapacityLimiter:
        """Good for one use. A folder whose name may hold a link needs the place to be touched."""
        disk = disk_of(real_place or folder, mounts())
        together = _Together(
            self._folders.setdefault(folder, trio.CapacityLimiter(self._per_folder)),
            self._disks.setdefault(disk, trio.CapacityLimiter(self._per_disk)),
            self._all,
        )
        return cast(trio.CapacityLimiter, together)
