"""The reaper as a sandbox's first process. It does what bubblewrap cannot, or stands in for it.

It starts with none of the session's variables, since it begins with more rights than its children.
They come in its orders, ahead of the host's first message.
"""

from __future__ import annotations

import _socket
import marshal
import os
import resource
import select
import struct
import sys
from contextlib import suppress
from typing import Any

from . import reaper, syscalls
from .calls import in_thread
from .furnishing import furnish

PROCESSES_MAX = 8192
GIT_POLL_MS = 250  # Only where no watch is to be had.

SOCKET_KINDS = {
    b"4": (_socket.AF_INET, _socket.SOCK_STREAM),
    b"6": (_socket.AF_INET6, _socket.SOCK_STREAM),
    b"u": (_socket.AF_INET, _socket.SOCK_DGRAM),
}

Orders = dict[str, Any]


def encode_orders(orders: Orders) -> bytes:
    body = marshal.dumps(orders, 4)
    return struct.pack("I", len(body)) + body


def _read_exactly(count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(0, count - len(data)) or sys.exit(1)
    return data


def main(lifeline: int) -> None:
    orders = marshal.loads(_read_exactly(*struct.unpack("I", _read_exactly(4))))
    try:
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # When memory runs out, the agent goes before the user's programs.
        # Or a job could trace us, or hold the lifeline open through /proc, and outlive the daemon.
        syscalls.forbid_tracing()
        if orders["landlock"]:
            syscalls.restrict(orders["landlock"], orders["allowed"])
        else:
            _finish_bubblewraps_work(orders)
            daemon = _socket.socket(fileno=orders["gateway"])
            for kind in (b"4", b"u", b"4", b"4"):  # What `Gateway.open` waits for.
                _lend(daemon, kind)
    except OSError as error:
        sys.exit(str(error))

    def enter() -> None:
        if not orders["landlock"]:
            daemon.close()
        os.environ.clear()
        os.environ.update(orders["environment"])
        furnish(orders)
        syscalls.drop_capabilities()

    def start() -> int:
        host_pid = reaper.start_host(enter)
        if not orders["landlock"]:
            in_thread(_lend_more, daemon)
            if orders["git"]:
                in_thread(_guard_repository, *orders["git"])
        return host_pid

    reaper.guard(start, lifeline)


def _finish_bubblewraps_work(orders: Orders) -> None:
    # Mounts are made by name, and another session may swap a name for a link meanwhile.
    for path, expected in orders["identities"].items():
        if identify(path) != expected or _mount_id(path) == _mount_id(os.path.dirname(path)):
            raise _replaced(path)
    with suppress(OSError):
        syscalls.leave_keyring()
    with suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_NPROC, (PROCESSES_MAX, PROCESSES_MAX))
    with suppress(OSError):  # Then git's settings stay read-only.
        if orders["git"] or orders["grants"]:
            syscalls.own_the_mounts()
        if orders["git"]:
            _keep_repository(*orders["git"])


def identify(path: str) -> tuple[int, int]:
    fd = os.open(path, os.O_PATH)
    try:
        status, real_path = os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)
    if real_path != path:
        raise _replaced(path)
    return status.st_dev, status.st_ino


def _replaced(path: str) -> OSError:
    return OSError(f"{path} was replaced while the sandbox was being made. Try again.")


def _mount_id(path: str) -> str:
    fd = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{fd}") as facts:
            return next(line for line in facts if line.startswith("mnt_id"))
    finally:
        os.close(fd)


def _lend(daemon: _socket.socket, kind: bytes) -> None:
    """A socket stays in the network that it was made in. So the daemon can work in ours."""
    try:
        made = _socket.socket(*SOCKET_KINDS[kind])
    except OSError:  # There is no IPv6.
        daemon.send(kind)
        return
    daemon.sendmsg(
        [kind], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", made.fileno()))]
    )
    made.close()


def _lend_more(daemon: _socket.socket) -> None:
    with suppress(OSError):
        while kind := daemon.recv(1):
            _lend(daemon, kind)


def _keep_repository(store: str, link: str) -> None:
    """Git follows a link when it rewrites `config`, and so writes the agent's copy.

    A `commondir` would have the user's git take its settings and hooks from elsewhere. Git never
    makes one here.
    """
    with suppress(OSError):
        os.unlink(os.path.join(store, "commondir"))
    if not os.path.islink(config := os.path.join(store, "config")):
        syscalls.mount(link, config)


def _guard_repository(store: str, link: str) -> None:
    """A mount falls off its file whenever the user's own git rewrites that."""
    changes, names = select.poll(), None
    changes.register(os.open("/proc/self/mountinfo", os.O_RDONLY), select.POLLPRI)
    with suppress(OSError):
        changes.register(names := syscalls.watch_for_names(store), select.POLLIN)
    while True:
        with suppress(OSError):
            _keep_repository(store, link)
        if names in dict(changes.poll(GIT_POLL_MS if names is None else None)):
            os.read(names, 65536)
