"""A process that the host starts: a shell or the interpreter."""

from __future__ import annotations

import os
import subprocess
import threading

from .calls import in_thread
from .output import Capture, Pump
from .processes import end_trees, exists, signal_group, writers_to

STRAGGLER_SECONDS_MAX = 0.1


class Child:
    """A process in a session of its own, with stdin at EOF and its output captured."""

    def __init__(
        self,
        argv: list[str],
        cwd: str,
        environment: dict[str, str],
        capture: Capture,
        pass_fds: tuple[int, ...] = (),
    ) -> None:
        read_fd, write_fd = os.pipe()
        self._pipe_inode = os.fstat(read_fd).st_ino
        self.pump = Pump(read_fd, capture)
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=write_fd,
                stderr=write_fd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        finally:
            os.close(write_fd)
        self.pid = self._process.pid
        self.exited = threading.Event()
        in_thread(self._reap)

    def wait(self) -> int:
        self.exited.wait()
        return self._process.returncode

    def lingers(self) -> bool:
        """Whether anything that it started still holds its output or is in its group."""
        return not self.pump.ended.wait(STRAGGLER_SECONDS_MAX) or signal_group(self.pid, 0)

    def end(self) -> bool:
        """End all that it started, even what only its output ties to it. Says if that worked."""
        pid_reused = self.exited.is_set() and exists(self.pid)
        return end_trees([*([] if pid_reused else [self.pid]), *writers_to(self._pipe_inode)])

    def _reap(self) -> None:
        self._process.wait()
        self.exited.set()
