"""The kernel's first process. When the daemon or the host ends, it ends everything else.

It does nothing else, so nothing can keep it from that. The daemon's death needs no message:
however it dies, its end of the lifeline closes. That is the pipe that this program came down.
Stdin would not do: it is the host's to read, and macOS cannot wait for a hang-up alone.
"""

from __future__ import annotations

import os
import selectors
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from .processes import RESCAN_SECONDS, end_trees

HOST_EXIT_SECONDS_MAX = 0.7
SIGNALS_BYTES_MAX = 4096
PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int) -> None:
    guard(start_host, lifeline)


def start_host(prepare: Callable[[], None] = lambda: None) -> int:
    from .host import serve  # Before the fork, so that both share it; here, for a kernel only.

    host_pid = os.fork()
    if host_pid == 0:
        serve(prepare)
    return host_pid


def guard(start: Callable[[], int], lifeline: int) -> int | None:
    """Watch the child whose pid `start` returns. Gives its wait status, if it was first to end."""
    os.set_inheritable(lifeline, False)
    _adopt_orphans()
    _reset_signals()
    host_pid = start()
    try:
        return _watch(host_pid, lifeline)
    finally:
        end_trees([os.getpid()])
        _reap()


def _adopt_orphans() -> None:
    """Keep what `setsid`, `nohup` and `&` start among our descendants. Only Linux can."""
    if sys.platform == "linux":
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reset_signals() -> None:
    """What `nohup` or `&` made the daemon ignore would be ignored by all its descendants."""
    ignored_by_python = {signal.SIGPIPE, signal.SIGXFSZ}  # Put back for each program that we run.
    for number in signal.valid_signals() - ignored_by_python:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _watch(host_pid: int, lifeline: int) -> int | None:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    selector = selectors.DefaultSelector()
    for fd in (signals, lifeline):
        selector.register(fd, selectors.EVENT_READ)

    while host_pid not in (reaped := _reap()):
        if lifeline in [key.fd for key, _ in selector.select()]:
            _await_exit(host_pid)
            return None
        if set(os.read(signals, SIGNALS_BYTES_MAX)) != {signal.SIGCHLD}:
            return None
    return reaped[host_pid]


def _await_exit(host_pid: int) -> None:
    """Let the host go first: where orphans cannot be adopted, only it knows them."""
    deadline = time.monotonic() + HOST_EXIT_SECONDS_MAX
    while host_pid not in _reap() and time.monotonic() < deadline:
        time.sleep(RESCAN_SECONDS)


def _reap() -> dict[int, int]:
    reaped = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            reaped[ended[0]] = ended[1]
    return reaped
