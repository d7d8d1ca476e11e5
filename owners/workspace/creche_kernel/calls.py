"""What every tool in the host is given, and what it gives back."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from .wire import Message

STOP_POLL_SECONDS = 0.05


class Refusal(Exception):
    """The call cannot be done. The message tells the model why, and what to do instead."""


class Result(NamedTuple):
    status: str
    output: str
    activity: Message | None = None
    change: Message | None = None
    left_state: bool = False
    fatal: str | None = None


class Call:
    def __init__(self, call_id: int, timeout_ms: int) -> None:
        self.id = call_id
        self.stopped = False
        self._timeout_ms = timeout_ms
        self._deadline = time.monotonic() + timeout_ms / 1000

    def set_clock(self, seconds_left: float | None) -> None:
        """None stops the clock."""
        self._deadline = math.inf if seconds_left is None else time.monotonic() + seconds_left

    @property
    def over(self) -> bool:
        return self.stopped or time.monotonic() >= self._deadline

    def wait(self, attempt: Callable[[float], bool]) -> bool:
        """Repeat a timed wait, such as `Event.wait`, until it succeeds or the call is over."""
        while not attempt(STOP_POLL_SECONDS):
            if self.over:
                return False
        return True

    def cut_short(self, output: str = "") -> Result:
        """The result of a call that was over before its work was."""
        if self.stopped:
            return Result("interrupted", with_note(output, "interrupted"))
        return Result("error", with_note(output, f"timed out after {self._timeout_ms} ms"))


def with_note(output: str, note: str) -> str:
    """Notes go in brackets, on a line of their own, after the output that they are about."""
    separator = "\n" if output and not output.endswith("\n") else ""
    return f"{output}{separator}[{note}]"


def in_thread(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
