"""Looking at a workspace, on a file system that may never answer."""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from owners import folders
from owners.refusal import Refusal
from owners.runtime import disks

T = TypeVar("T")

LOOK_SECONDS_MAX = 10.0
THREADS_PER_FOLDER_MAX = 2
THREADS_PER_DISK_MAX = 16
WORKSPACE_CHARS_MAX = 4096

_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Workers:
    """The only threads that may touch a workspace. Each kind of work has a set of its own."""

    def __init__(self) -> None:
        self._threads = disks.Shares(THREADS_PER_FOLDER_MAX, THREADS_PER_DISK_MAX)

    async def run(self, folder: str, work: Callable[[], T], real_place: str | None = None) -> T:
        """Raises OSError, also if the folder does not answer."""
        threads = self._threads.of(folder, real_place)
        with trio.move_on_after(LOOK_SECONDS_MAX):
            return await trio.to_thread.run_sync(work, limiter=threads, abandon_on_cancel=True)
        raise TimeoutError(f"{folder}, or a folder that it needs, does not answer")

    async def look(self, real_folder: str, how: Callable[[Path], T]) -> T:
        """Run `how` on the folder, and turn its failure into a refusal."""
        with _refusing(real_folder):
            return await self.run(real_folder, partial(how, Path(real_folder)))

    async def locate(self, location: str) -> str:
        """The real folder that a client means. Each disk on the way lends its own thread."""
        trail, mounted = folders.trail(expand(location)), disks.mounts()

        def cross(start: str) -> tuple[str, bool]:
            step, disk = start, disks.disk_of(start, mounted)
            for step in trail:
                if disks.disk_of(step, mounted) != disk:
                    return step, False
            return canonical(Path(step)), True

        with _refusing(location):
            place, has_arrived = next(trail), False
            while not has_arrived:
                place, has_arrived = await self.run(location, partial(cross, place), place)
            return place


@contextmanager
def _refusing(workspace: str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        detail = f"The daemon may not read the workspace {workspace}. Check its permissions."
        raise Refusal(409, "workspace_permission_denied", detail) from None
    except OSError as error:
        if error.errno in _MISSING:
            detail = f"The workspace {workspace} is not a folder. Create it, or choose another."
            raise Refusal(409, "workspace_missing", detail) from None
        detail = f"The workspace {workspace} does not answer. Check its disk, then retry."
        raise Refusal(503, "workspace_unreachable", detail) from None


def expand(location: str) -> Path:
    if re.match(r"[^/~]+:", location):
        detail = "Workspaces over SSH are not supported. Give a folder on the daemon's machine."
        raise Refusal(400, "workspace_unsupported", detail)
    if not re.fullmatch(r"(/|~$|~/)[^\0]*", location):
        raise Refusal(400, "workspace_invalid", "Give the workspace as an absolute path.")
    return Path("/", os.path.expanduser(location))


def require_folder(path: Path) -> None:
    if not stat.S_ISDIR(path.stat().st_mode):
        raise NotADirectoryError(errno.ENOTDIR, path)


def canonical(path: Path) -> str:
    resolved = str(folders.resolve(path))
    require_folder(Path(resolved))
    if len(resolved) > WORKSPACE_CHARS_MAX or re.search("[\ud800-\udfff]", resolved):
        detail = "The workspace's real path is too long, or is not UTF-8. Rename the folder."
        raise Refusal(400, "workspace_invalid", detail)
    return resolved
