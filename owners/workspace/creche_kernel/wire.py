"""Messages between processes: one JSON object per line."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MESSAGE_BYTES_MAX = 8 * 1024 * 1024

Message = dict[str, Any]


def encode(message: Message) -> bytes:
    return json.dumps(message, default=os.fspath).encode() + b"\n"


class Wire:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._read_fd = read_fd
        self._write_fd = write_fd
        self._sending = threading.Lock()

    def __iter__(self) -> Iterator[Message]:
        with open(self._read_fd, "rb") as incoming:
            while (line := incoming.readline(MESSAGE_BYTES_MAX)).endswith(b"\n"):
                yield json.loads(line)

    def send(self, message: Message) -> None:
        """Send from any thread. A peer that has gone is noticed by whoever reads."""
        self.send_bytes(encode(message))

    def send_bytes(self, data: bytes) -> None:
        unsent = memoryview(data)
        with self._sending, suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(self._write_fd, unsent) :]
