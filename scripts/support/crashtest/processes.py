"""Finding a trial's processes, by a variable that they inherit."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

ENDING_SECONDS_MAX = 10.0
POLL_SECONDS = 0.02


def marked(prefix: str) -> dict[int, str]:
    """Those with a `NAME=VALUE` that begins so, each with the rest of it."""
    found, wanted = {}, os.fsencode(prefix)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            if wanted in (variables := file.read()):
                found[int(pid)] = os.fsdecode(variables.partition(wanted)[2].partition(b"\0")[0])
    return found


def lasting(find: Callable[[], list[T]]) -> list[T]:
    """Those that are still found after a few seconds."""
    deadline = time.monotonic() + ENDING_SECONDS_MAX
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return found


def kill(pids: list[int]) -> list[int]:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return pids
