"""Trying things that may hang or crash, in a fork, so that each costs only itself."""

from __future__ import annotations

import json
import os
import selectors
import signal
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, NoReturn, TypeVar

from .calls import STOP_POLL_SECONDS, Call, Refusal
from .output import CHUNK_BYTES_MAX
from .processes import signal_group
from .wire import encode

T = TypeVar("T")

REASON_CHARS_MAX = 600


class Outcome(NamedTuple):
    value: Any = None  # Anything that JSON can hold.
    failure: str | None = None


def explain(error: BaseException) -> str:
    text = str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
    return text[:REASON_CHARS_MAX]


def try_each(
    attempt: Callable[[T], object], items: Sequence[T], seconds_max: float, call: Call
) -> list[Outcome]:
    """One fork takes item after item. If it is lost on one, another goes on from the next."""
    outcomes: list[Outcome] = []
    while remaining := items[len(outcomes) :]:
        with _fork(attempt, remaining) as reports, selectors.DefaultSelector() as selector:
            selector.register(reports, selectors.EVENT_READ)
            outcomes += _collect(selector, len(remaining), seconds_max, call)
    return outcomes


@contextmanager
def _fork(attempt: Callable[[T], object], items: Sequence[T]) -> Iterator[int]:
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb"):
        with open(write_fd, "wb"), warnings.catch_warnings():
            # Python warns that other threads may hold locks. That is one more way to hang.
            warnings.simplefilter("ignore")
            if (pid := os.fork()) == 0:
                _work(attempt, items, write_fd)
        try:
            yield read_fd
        finally:
            # A cell may have arranged for children to be reaped as they end.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                signal_group(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _work(attempt: Callable[[T], object], items: Sequence[T], write_fd: int) -> NoReturn:
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for fd in (1, 2):
            os.dup2(nowhere, fd)
        with open(write_fd, "wb") as reports:
            for item in items:
                try:
                    outcome = Outcome(attempt(item))
                except BaseException as error:
                    outcome = Outcome(failure=explain(error))
                reports.write(encode(outcome._asdict()))
                reports.flush()
    finally:
        os._exit(0)


def _collect(
    reports: selectors.BaseSelector, count: int, seconds_max: float, call: Call
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    partial_line = b""
    heard_at = time.monotonic()
    while len(outcomes) < count:
        if call.over:
            raise Refusal("it was called off")
        if ready := reports.select(STOP_POLL_SECONDS):
            if not (chunk := os.read(ready[0][0].fd, CHUNK_BYTES_MAX)):
                return [*outcomes, Outcome(failure="it ended the process")]
            *lines, partial_line = (partial_line + chunk).split(b"\n")
            outcomes += [Outcome(**json.loads(line)) for line in lines]
            heard_at = time.monotonic()
        elif time.monotonic() - heard_at > seconds_max:
            return [*outcomes, Outcome(failure=f"it took more than {seconds_max:g} s")]
    return outcomes
