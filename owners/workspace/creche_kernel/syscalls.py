"""The Linux calls that Python lacks: Landlock, seccomp, capabilities and mounts."""

from __future__ import annotations

import errno
import os
import stat
import struct
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

LANDLOCK_ABI_MIN = 3  # Linux 6.2. Before it, any file could be truncated.
LANDLOCK_ABI_SIGNALS = 6
LANDLOCK_ABI_SOCKETS = 9

# These have one number on every architecture.
_IO_URING_SETUP, _OPEN_TREE, _MOVE_MOUNT = 425, 428, 429
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
# Its name to seccomp, and its numbers for socket and add_key. request_key and keyctl follow that.
_MACHINES = {"x86_64": (0xC000003E, 41, 248), "aarch64": (0xC00000B7, 198, 217)}

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": -1}
_SCOPES = 3  # Abstract sockets, and signals.

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 4, 22, 38
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_RECURSIVE = -100, 0x100, 0x8000
_CLONE_NEWNS = 0x20000
_IN_MOVED_TO_OR_CREATE = 0x180


@cache
def _libc() -> Any:
    import ctypes  # Here, because the daemon imports this module and may never need it.

    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    import ctypes

    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := getattr(_libc(), function)(*wide)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def landlock_abi() -> int:
    """0 where there is none that will do."""
    if sys.platform != "linux" or os.uname().machine not in _MACHINES:
        return 0
    try:
        abi = _call("syscall", _CREATE_RULESET, None, 0, 1)
    except (OSError, ImportError):
        return 0
    return abi if abi >= LANDLOCK_ABI_MIN else 0


def restrict(abi: int, allowed: Mapping[str, str]) -> None:
    """Leave this process, and all that it starts, only these real paths: list, read or write."""
    last = _RESOLVE_UNIX if abi >= LANDLOCK_ABI_SOCKETS else _IOCTL_DEV if abi >= 5 else _TRUNCATE
    handled = 2 * last - 1
    terms = struct.pack("QQQ", handled, 0, _SCOPES if abi >= LANDLOCK_ABI_SIGNALS else 0)
    ruleset = _call("syscall", _CREATE_RULESET, terms, len(terms), 0)
    for path, how in allowed.items():
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            continue
        # Another session may have swapped a name for a link meanwhile.
        if os.readlink(f"/proc/self/fd/{fd}") == path:
            is_folder = stat.S_ISDIR(os.fstat(fd).st_mode)
            rights = _RIGHTS[how] & handled & (-1 if is_folder else _OF_FILES)
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
        os.close(fd)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    _filter_calls(with_unix_sockets=abi >= LANDLOCK_ABI_SOCKETS)


def _filter_calls(with_unix_sockets: bool) -> None:
    """Refuse the ways to the user's rights that Landlock does not see.

    Those are the keyring and, before it knew of them, Unix sockets: the session's bus would run
    any command. io_uring can make a socket with no call of its own.
    """
    import ctypes

    machine, socket, add_key = _MACHINES[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (answer, 0, 0, 0x50000 | errno.EPERM), (answer, 0, 0, 0x7FFF0000)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, machine), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]  # The x32 numbers.
    for number in (add_key, add_key + 1, add_key + 2, _IO_URING_SETUP):
        steps += [(if_equal, 0, 1, number), refuse]
    if not with_unix_sockets:
        steps += [(if_equal, 0, 3, socket), (load, 0, 0, 16), (if_equal, 0, 1, 1), refuse]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in [*steps, allow]))
    program = struct.pack("HP", len(steps) + 1, ctypes.addressof(code))
    _call("prctl", _PR_SET_SECCOMP, 2, program, 0, 0)


def leave_keyring() -> None:
    """That of the user's login would come along into any namespace."""
    if machine := _MACHINES.get(os.uname().machine):
        _call("syscall", machine[2] + 2, 1, None)


def forbid_tracing() -> None:
    _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def drop_capabilities() -> None:
    _call("capset", struct.pack("II", 0x20080522, 0), bytes(24))


def own_the_mounts() -> None:
    """Those that bubblewrap made belong to a namespace above ours."""
    _call("unshare", _CLONE_NEWNS)


def mount(source: str, place: str) -> None:
    """With all that is mounted inside it. It may be a symlink, which bubblewrap cannot mount."""
    flags = 1 | os.O_CLOEXEC | _AT_SYMLINK_NOFOLLOW | _AT_RECURSIVE
    tree = _call("syscall", _OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags)
    try:
        _call("syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(place), 4)
    finally:
        os.close(tree)


def watch_for_names(folder: str) -> int:
    """A descriptor that is readable when the folder has gained an entry."""
    fd = _call("inotify_init1", os.O_CLOEXEC | os.O_NONBLOCK)
    _call("inotify_add_watch", fd, os.fsencode(folder), _IN_MOVED_TO_OR_CREATE)
    return fd
