"""A session's kernel, and the pool that caps how many are live."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import attrs
import trio

from owners.common.refusal import Refusal
from owners.common.secrets import redact
from owners.tools.declaration import ToolResult
from owners.tools.toolbox import Toolbox
from owners.workspace.creche_kernel.calls import with_note
from owners.workspace.kernel.jobs import describe_end
from owners.workspace.kernel.launch import Launch, local_launch, look
from owners.workspace.kernel.messages import Job, JobEnd
from owners.workspace.kernel.process import KernelProcess, OnJobEnd, StopOutcome
from owners.workspace.kernel.upgrade import INTERRUPTED, Upgrade, describe_tightening, stage
from owners.workspace.sandbox import Confinement, Sandbox
from store.rows import Reason

LIVE_KERNELS_MAX = 64
JOB_COMMAND_CHARS_MAX = 4096

_ENVIRONMENT_CHANGED = Reason("environment_changed", "A new kernel would get another environment.")
_BUILD_CHANGED = Reason("build_changed", "The kernel's Python has been replaced.")
_VENV_CHANGED = Reason("venv_changed", "The workspace's .venv is newer than the kernel's Python.")
_SANDBOX_CHANGED = Reason("sandbox_changed", "A new kernel would be confined on other terms.")
_TIGHTENED = "the sandbox was tightened"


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


def _staleness(process: KernelProcess, launch: Launch, build: str | None) -> list[Reason]:
    """How a process that started now would differ, as far as is known without I/O."""
    differences = {
        _ENVIRONMENT_CHANGED: launch.environment != process.launch.environment,
        _BUILD_CHANGED: process.build is not None and build != process.build,
        _VENV_CHANGED: process.venv_changed,
        _SANDBOX_CHANGED: launch.confinement != process.launch.confinement,
    }
    return [reason for reason, differs in differences.items() if differs]


class Kernel:
    """One process after another. The first starts at the first call."""

    def __init__(
        self,
        pool: Kernels,
        nursery: trio.Nursery,
        session_id: str,
        workspace: str,
        on_change: Callable[[], None],
        on_job_end: Callable[[str], None],
    ) -> None:
        """`on_job_end` gets a note for the model when a job ends by itself, just before the
        `on_change` that takes the job off the list.
        """
        self.environment: Mapping[str, str] | None = None
        """For the next process that starts. With None, it gets the daemon's."""
        self._pool, self._sandbox, self._nursery = pool, pool.sandbox, nursery
        self._session_id, self._workspace = session_id, workspace
        self._output_folder = (pool.output_root / session_id).absolute()
        self._on_change, self._on_job_end = on_change, on_job_end
        self._process: KernelProcess | None = None
        self._staged: KernelProcess | None = None

    @property
    def _live(self) -> KernelProcess | None:
        return self._process if self._process and self._process.live else None

    @property
    def instance_id(self) -> str | None:
        return self._live.id if self._live else None

    @property
    def is_confined(self) -> bool:
        """A looser setting waits for a new process."""
        return self._sandbox.in_force or bool(self._live and self._live.launch.confinement)

    @property
    def has_network(self) -> bool:
        return self._sandbox.has_network

    def view(self) -> dict[str, Any]:
        state = self._process.state if self._process else "none"
        jobs = self._process.jobs if self._process else []
        known = state in ("none", "attached")
        live = self._live
        reasons = _staleness(live, self._plan(), self._pool.newest_build) if live else []
        confined = live.launch.confinement is not None if live else None
        return {
            "instance_id": self.instance_id,
            "state": state,
            "stage": "staging" if self._staged else "starting" if state == "booting" else None,
            "build": live.build if live else None,
            "confined": confined,
            "stale": bool(reasons),
            "staleness_reasons": [attrs.asdict(reason) for reason in reasons],
            "live_job_count": len(jobs) if known else None,
            "running_jobs": [self._show(job, confined) for job in jobs] if known else None,
        }

    def clock_stopped(self) -> AbstractContextManager[None]:
        """Hold the running cell's timeout, while a tool that it called waits for its user."""
        return self._process.clock_stopped() if self._process else nullcontext()

    async def stop_job(self, job_id: str) -> StopOutcome:
        """End a job of `view()` and all that it started. Only "stopped" means that it is gone."""
        await trio.lowlevel.checkpoint()
        return await self._process.stop_job(job_id) if self._process else "unknown"

    async def upgrade(self, stop: trio.Event) -> Upgrade:
        """Replace the process with a new one that has its variables. No call may run meanwhile.

        Until the swap, whatever goes wrong leaves the old one as it was, and so does `stop`.
        """
        await trio.lowlevel.checkpoint()
        await self._sandbox.check()
        old = self._process
        if old is None or not old.live:
            return Upgrade("unchanged")
        failed = Upgrade("failed", old_build=old.build, old_kernel_id=old.id)
        if stop.is_set():
            return attrs.evolve(failed, failure=INTERRUPTED)
        if refusal := self._sandbox.refusal:
            return attrs.evolve(failed, failure=Reason("sandbox_required", refusal))
        with old.in_use():  # Or it might be the one that is closed to make room.
            try:
                new = self._start(self._plan())
            except Refusal as busy:
                return attrs.evolve(failed, failure=busy.reason)
            self._staged = loser = new
            try:
                with new.in_use():
                    self._on_change()
                    outcome = await stage(old, new, self._output_folder, stop, self._clean)
                if isinstance(outcome, Reason):
                    return attrs.evolve(failed, failure=outcome)
                self._process, loser = new, old
                jobs = [job.id for job in old.jobs]
                return Upgrade("upgraded", old.build, new.build, old.id, new.id, jobs, outcome)
            finally:
                self._staged = None
                loser.close("an upgrade left it behind")
                self._on_change()
                await loser.ended.wait()

    async def aclose(self) -> None:
        """End the process and all that it started. A later tool call starts another."""
        processes = [process for process in (self._process, self._staged) if process]
        for process in processes:
            process.close("its session closed it")
        for process in processes:
            await process.ended.wait()

    def _confinement(self) -> Confinement | None:
        return self._sandbox.confinement(self._session_id, self._workspace)

    def _plan(self, *, confined: bool = True) -> Launch:
        secrets, confinement = self._pool.secrets(), self._confinement() if confined else None
        return local_launch(
            self._workspace, self._output_folder, secrets, self.environment, confinement
        )

    def _start(self, launch: Launch) -> KernelProcess:
        def report(job: Job, end: JobEnd) -> None:
            self._on_job_end(describe_end(job, end, self._clean))

        return self._pool.start(self._nursery, launch, self._on_change, report)

    def _show(self, job: Job, confined: bool | None) -> dict[str, Any]:
        command = self._clean(job.command)[:JOB_COMMAND_CHARS_MAX]
        # Outside its sandbox, a job's pid is some other process's.
        return attrs.asdict(job) | {"command": command, "pid": None if confined else job.pid}

    def _clean(self, text: str) -> str:
        return redact(text, self._pool.secrets())

    async def call_outside(
        self, name: str, arguments: dict[str, Any], stop: trio.Event, toolbox: Toolbox
    ) -> ToolResult:
        """In an unconfined process that ends with the call."""
        await self._sandbox.check()
        if refusal := self._sandbox.refusal:
            return ToolResult("error", refusal)
        launch = self._plan(confined=False)
        launch = attrs.evolve(launch, greeting=launch.greeting | {"one_command": True})
        # The user approves a command's text, so `git` must not turn out to be the agent's own.
        if confinement := self._confinement():
            try:
                environment = await look(confinement.out_of_reach, launch.environment)
            except OSError as error:
                return ToolResult("error", f"Not run: {error}")
            launch = attrs.evolve(launch, environment=environment)
        process = self._start(launch)
        try:
            return await process.call(name, arguments, stop, toolbox)
        finally:
            process.close("its one command ended")
            await process.ended.wait()

    def _is_too_free(self, process: KernelProcess) -> bool:
        if not process.live:
            return False
        has, may = process.launch.confinement, self._confinement()
        return bool(self._sandbox.refusal or (may and not (has and has.is_within(may))))

    async def call(
        self, name: str, arguments: dict[str, Any], stop: trio.Event, toolbox: Toolbox
    ) -> ToolResult:
        """`toolbox` serves the calls that a cell makes in its turn."""
        await self._sandbox.check()
        note = None
        while (old := self._process) and self._is_too_free(old):
            if old.has_calls:  # This call is its cell's.
                old.close(_TIGHTENED)
                return ToolResult("error", f"Not run: {_TIGHTENED}.")
            had_jobs = bool(old.jobs)
            note = describe_tightening(await self.upgrade(stop), had_jobs)
            old.close(_TIGHTENED)
            await old.ended.wait()
        if refusal := self._sandbox.refusal:
            return ToolResult("error", refusal)
        if self._process is None or not self._process.live:
            self._process = self._start(self._plan())
            self._on_change()
        result = await self._process.call(name, arguments, stop, toolbox)
        if note is None:
            return result
        output = with_note(result.output, note)
        return attrs.evolve(result, output=output, kernel_id=self.instance_id)
