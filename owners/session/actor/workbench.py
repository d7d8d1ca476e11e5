"""A session's kernel, and its leaving one workspace for the next. Part of the session's actor."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import chain

import trio

from owners.common.mailbox import Mailbox, Promise
from owners.runtime.handle import Runtime
from owners.session.actor.messages import Arrival, Moved
from owners.session.actor.surroundings import Caller, Surroundings
from owners.session.live.state import Live
from owners.session.tools import history_tool
from owners.tools.declaration import Tool
from owners.workspace.kernel.handle import Kernel
from store.rows import Reason

log = logging.getLogger(__name__)

KERNEL_CLOSE_SECONDS_MAX = 10.0

_CLEANUP_FAILED = Reason("kernel_cleanup_failed", "Processes may be left in the old workspace.")


class Workbench:
    def __init__(
        self,
        runtime: Runtime,
        around: Surroundings,
        caller: Caller,
        live: Live,
        actor: Mailbox,
        nursery: trio.Nursery,
    ) -> None:
        self.ended_jobs: list[str] = []
        """Word of each job that has ended by itself, until the actor has stored it."""
        self.is_moving = False
        self._latest_move: Promise[Arrival] | None = None
        self._kernels, self._composer = runtime.kernels, runtime.composer
        self._tools = [history_tool(runtime.ledger, caller.session_id), *around.tools_for(caller)]
        self._extension_tools = around.hosting.tools(caller.session_id)
        self._live, self._actor, self._nursery = live, actor, nursery
        self.kernel = self._open()

    def _open(self) -> Kernel:
        def on_job_end(text: str) -> None:
            self.ended_jobs.append(text)
            self._actor.wake()

        session = self._live.session
        kernel = Kernel(
            self._kernels,
            self._nursery,
            session.id,
            session.active_workspace,
            self._live.invalidate,
            self._tools,
            on_job_end,
        )
        kernel.toolbox.composed = self._composed_tools
        return kernel

    def _composed_tools(self) -> Sequence[Tool]:
        if (loaded := self._composer.loaded.get(self._live.session.id)) is None:
            return ()
        enabled = (self._extension_tools.get(c.id, ()) for c in loaded.plan.enabled("extension"))
        return [*chain.from_iterable(enabled), *loaded.tools()]

    def begin_move(self) -> None:
        """Close the kernel in a child, which then reports `Moved`."""
        self.is_moving, self._latest_move = True, Promise()
        leave = partial(self._leave, self._live.session.workspace_revision)
        self._nursery.start_soon(self._latest_move.keep, leave)
        self._live.invalidate()

    def end_move(self) -> None:
        self._composer.install(self._live.session.id, None)
        self.is_moving, self.kernel = False, self._open()
        self._live.invalidate()

    def arrival(self) -> Arrival | Promise[Arrival]:
        if self._live.session.must_move and not self.is_moving:
            return Arrival(applied=False)
        return self._latest_move or Arrival(applied=True)

    async def _leave(self, workspace_revision: int) -> Arrival:
        warning = None
        try:
            with trio.fail_after(KERNEL_CLOSE_SECONDS_MAX):
                await self.kernel.aclose()
        except Exception:
            log.exception("Session %s could not close its kernel", self._live.session.id)
            warning = _CLEANUP_FAILED
        await self._actor.report(Moved(workspace_revision))
        return Arrival(applied=True, warning=warning)
