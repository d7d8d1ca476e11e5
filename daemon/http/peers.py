"""Which user of this machine is at the other end of a connection. Only Linux can say."""

import errno
import os
import socket
import struct
import sys
from ipaddress import ip_address

Address = tuple[str, int]

# From <linux/netlink.h> and <linux/inet_diag.h>.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST, _LISTENING = 4, 20, 1, 10
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_QUESTION = struct.Struct("=BB6x36s4xq")  # family, protocol, both ends, cookie
_ANSWER = struct.Struct("=xB62xII")  # state, user, inode

_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


def is_another_user(client: Address, server: Address) -> bool:
    """A socket that is not found counts, as its owner can hide it. Root has the token anyway."""
    try:
        if _owner(server, client) is None:  # our own end, so this system cannot say
            return False
        return _owner(client, server) not in (os.geteuid(), 0)
    except OSError as error:
        return error.errno in _EXHAUSTED  # which a stranger can bring about


def _owner(near: Address, far: Address) -> int | None:
    if sys.platform != "linux":
        return None
    hosts = [ip_address(host) for host, _ in (near, far)]
    family = socket.AF_INET if hosts[0].version == 4 else socket.AF_INET6
    ends = struct.pack("!HH16s16s", near[1], far[1], *(host.packed for host in hosts))
    header = _HEADER.pack(_HEADER.size + _QUESTION.size, _SOCK_DIAG_BY_FAMILY, _REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + _QUESTION.pack(family, socket.IPPROTO_TCP, ends, -1))
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)  # it is written during the send
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, user, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A closed socket reads as root's, and a listener stands in for a connection that is not found.
    return int(user) if inode and state != _LISTENING else None
