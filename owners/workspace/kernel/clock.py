"""A call's timeout, which stands still while its cell waits for a user."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio

OVERDUE_SECONDS_MAX = 5.0


class CallClock:
    """The kernel keeps the time, and is told of each change. `overdue` is for when it hangs."""

    def __init__(self, seconds: float, tell_kernel: Callable[[float | None], None]) -> None:
        self.overdue = trio.move_on_at(trio.current_time() + seconds + OVERDUE_SECONDS_MAX)
        self._tell_kernel = tell_kernel
        self._holders = 0
        self._seconds_left = seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._holders:
            self._seconds_left = self.overdue.deadline - OVERDUE_SECONDS_MAX - trio.current_time()
            self.overdue.deadline = math.inf
            self._tell_kernel(None)
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                due = trio.current_time() + self._seconds_left
                self.overdue.deadline = due + OVERDUE_SECONDS_MAX
                self._tell_kernel(self._seconds_left)
