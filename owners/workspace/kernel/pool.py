"""What a daemon's kernels share, and the cap on how many of them are live."""

from collections.abc import Callable, Collection
from pathlib import Path

import trio

from owners.common.refusal import Refusal
from owners.workspace.kernel.launch import Launch
from owners.workspace.kernel.process import KernelProcess, OnJobEnd
from owners.workspace.sandbox import Sandbox

LIVE_KERNELS_MAX = 64


class Kernels:
    def __init__(
        self,
        output_root: Path,
        starts: trio.CapacityLimiter,
        secrets: Callable[[], Collection[str]],
        sandbox: Sandbox,
    ) -> None:
        self.output_root, self.secrets, self.sandbox = output_root, secrets, sandbox
        self.newest_build: str | None = None
        self._starts = starts
        self._live: set[KernelProcess] = set()

    def start(
        self,
        nursery: trio.Nursery,
        launch: Launch,
        on_change: Callable[[], None],
        on_job_end: OnJobEnd,
    ) -> KernelProcess:
        self._make_room()
        process = KernelProcess(launch, on_change, on_job_end, self._note_build)
        nursery.start_soon(process.run, self._starts)
        self._live.add(process)
        return process

    def _make_room(self) -> None:
        self._live = {process for process in self._live if process.live}
        if len(self._live) < LIVE_KERNELS_MAX:
            return
        if not (idle := [process for process in self._live if process.idle]):
            detail = (
                f"All {LIVE_KERNELS_MAX} kernels are busy with other sessions' calls or "
                "background jobs. Try again when one has finished."
            )
            raise Refusal("unavailable", "kernels_busy", detail)
        min(idle, key=lambda process: process.last_used).close("another session needed room")

    def _note_build(self, build: str) -> None:
        self.newest_build = build
