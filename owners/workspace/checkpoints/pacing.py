"""Scans take turns. Side by side they use twice the CPU, on handing over the GIL."""

import threading
import time

SLICE_SECONDS = 0.05
WAIT_SECONDS_MAX = 1.0  # The one ahead may be on a disk that never answers.
STALL_SECONDS = 0.2  # Any scan may lose that to a commit or a busy machine.
PATIENCE_SECONDS = 20.0  # In all, since scans of a slow disk gain by waiting on it together.

_joining = threading.Lock()
_last_in_line: threading.Event | None = None


class Pace:
    """One scan's place in the line. It blocks."""

    def __init__(self) -> None:
        self._began = self._until = time.monotonic()
        self._waited, self._overran, self._done = 0.0, 0.0, threading.Event()

    def seconds_at_work(self) -> float:
        """Call it often. Once a slice is used up, those who wait go first."""
        if (overrun := time.monotonic() - self._until) >= 0:
            self.close()
            self._overran += overrun
            # One that has mostly waited for its disk holds up nobody. Its whole life is weighed,
            # since scans that leave over a busy spell make the others stall and leave too.
            is_slow = self._overran > STALL_SECONDS + self._at_work() / 2
            if not is_slow and self._waited < PATIENCE_SECONDS:
                self._wait_in_line()
            self._until = time.monotonic() + SLICE_SECONDS
        return self._at_work()

    def close(self) -> None:
        self._done.set()

    def _at_work(self) -> float:
        return time.monotonic() - self._began - self._waited

    def _wait_in_line(self) -> None:
        global _last_in_line
        joined, self._done = time.monotonic(), threading.Event()
        with _joining:
            ahead, _last_in_line = _last_in_line, self._done
        if ahead:
            ahead.wait(WAIT_SECONDS_MAX)
        self._waited += time.monotonic() - joined
