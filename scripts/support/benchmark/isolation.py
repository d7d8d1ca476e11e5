"""A network namespace that has only loopback, so that no rival can call home."""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_UNSHARE = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
_INSIDE = "CRECHE_BENCH_IS_ISOLATED"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def enter() -> None:
    """Run this command again in a new namespace. Returns only inside one."""
    if _INSIDE not in os.environ:
        if subprocess.run([*_UNSHARE, "true"]).returncode:
            sys.exit("The rivals run only in a network namespace. Allow `unshare`, or use sudo.")
        os.execvpe(_UNSHARE[0], [*_UNSHARE, *sys.orig_argv], os.environ | {_INSIDE: "1"})
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The namespace has more than loopback in it, so the rivals will not be run.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
