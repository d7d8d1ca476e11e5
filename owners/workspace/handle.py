"""The way to a workspace. Nothing outside this folder touches a user's files but through it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import trio
from attrs import frozen

from owners.settings.handle import Settings
from owners.workspace.browsing import Browser, Listing, Preview
from owners.workspace.kernel.handle import Kernel, Kernels
from owners.workspace.programs import Programs
from owners.workspace.sandbox import Sandbox
from owners.workspace.threads import Workers, require_folder
from store.owner import Store
from store.tables import report
from store.tables.report import RecentWorkspace

T = TypeVar("T")

KERNEL_STARTS_MAX = 4
PROBE_WAIT_SECONDS_MAX = 1.0


@frozen
class _Host:
    """What the workspaces of one machine share."""

    kernels: Kernels
    browser: Browser
    observation: Workers
    preparation: Workers
    """Apart, so that no crowd of starting turns takes the threads that answer requests."""


@frozen
class Workspace:
    """A real folder on a host. Whatever looks at it refuses if it is gone, or does not answer."""

    _host: _Host
    path: str

    async def look(self, how: Callable[[Path], T]) -> T:
        """For a request. `how` runs in a thread, and may block."""
        return await self._host.observation.look(self.path, how)

    async def prepare(self, how: Callable[[Path], T]) -> T:
        """`look`, for a turn that is starting."""
        return await self._host.preparation.look(self.path, how)

    async def require(self) -> None:
        await self.look(require_folder)

    async def folders(self, after: str, limit: int) -> Listing:
        return await self._host.browser.list_folder(self.path, after, limit)

    async def preview(self) -> Preview:
        """Its top levels, its languages, and what git says of it."""
        return await self._host.browser.preview(self.path)

    def kernel(
        self,
        nursery: trio.Nursery,
        session_id: str,
        on_change: Callable[[], None],
        on_job_end: Callable[[str], None],
    ) -> Kernel:
        """It belongs to the caller, and runs in the caller's nursery."""
        return Kernel(self._host.kernels, nursery, session_id, self.path, on_change, on_job_end)


class Workspaces:
    """No task, since it keeps nothing but limits. Its work runs in bounded threads."""

    def __init__(self, store: Store, settings: Settings, home: Path) -> None:
        self._store, self._programs = store, Programs(store)
        self._sandbox = Sandbox(home, lambda: settings.latest.groups.policy)
        starts = trio.CapacityLimiter(KERNEL_STARTS_MAX)
        kernels = Kernels(home / "output", starts, settings.secrets, self._sandbox)
        self._host = _Host(kernels, Browser(self._programs, home), Workers(), Workers())

    def at(self, real_path: str) -> Workspace:
        return Workspace(self._host, real_path)

    async def locate(self, location: str) -> Workspace:
        """The one that a client means."""
        return self.at(await self._host.observation.locate(location))

    async def recent(self, after: Sequence[object] | None, limit: int) -> list[RecentWorkspace]:
        return await self._store.read(lambda db: report.recent_workspaces(db, after, limit))

    async def browse(
        self, location: str, after: str, limit: int, *, with_preview: bool
    ) -> tuple[Listing, Preview | None]:
        workspace = self.at(await self._host.browser.locate(location))
        listing = await workspace.folders(after, limit)
        return listing, await workspace.preview() if with_preview else None

    async def environment(self) -> dict[str, str]:
        """For a program that runs unconfined: the daemon's, with no workspace on a search path."""
        return await self._programs.environment()

    async def try_sandbox(self) -> None:
        await self._sandbox.check()

    async def warnings(self) -> dict[str, str | None]:
        with trio.move_on_after(PROBE_WAIT_SECONDS_MAX):
            await self._sandbox.check()
        # Two IDs, so that having dismissed the one does not hide the other.
        notice_id = "sandbox-required" if self._sandbox.refusal else "sandbox-unavailable"
        return {notice_id: self._sandbox.warning}
