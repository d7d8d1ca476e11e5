"""The reaper as a sandbox's first process. It closes the gaps that bubblewrap leaves.

Its arguments are what `identify` said, outside, of each thing that was to be mounted.
"""

from __future__ import annotations

import os
import struct
import sys

from . import reaper

PR_SET_DUMPABLE = 4
SYS_LANDLOCK_CREATE_RULESET = 444
SYS_LANDLOCK_RESTRICT_SELF = 446
LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET = 1


def main(lifeline: int) -> None:
    # Mounts are made by name, and another session may swap a name for a link meanwhile.
    try:
        for expected in sys.argv[1:]:
            path = expected.partition(" ")[2]
            if identify(path) != expected or _mount_id(path) == _mount_id(os.path.dirname(path)):
                raise _replaced(path)
    except OSError as error:
        sys.exit(str(error))
    _restrict()
    reaper.main(lifeline)


def identify(path: str) -> str:
    fd = os.open(path, os.O_PATH)
    try:
        status, real_path = os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)
    if real_path != path:
        raise _replaced(path)
    return f"{status.st_dev}:{status.st_ino} {path}"


def _replaced(path: str) -> OSError:
    return OSError(f"{path} was replaced while the sandbox was being made. Try again.")


def _mount_id(path: str) -> str:
    fd = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{fd}") as facts:
            return next(line for line in facts if line.startswith("mnt_id"))
    finally:
        os.close(fd)


def _restrict() -> None:
    import ctypes  # Here, because the daemon imports this module.

    libc = ctypes.CDLL(None)
    # Or a job could trace us, or hold the lifeline open through /proc, and outlive the daemon.
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)

    # Abstract sockets, such as X11's, come with the network. Before 6.12, Linux refuses this.
    rules = struct.pack("QQQ", 0, 0, LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = libc.syscall(SYS_LANDLOCK_CREATE_RULESET, rules, ctypes.c_size_t(len(rules)), 0)
    if ruleset >= 0:
        libc.syscall(SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)
