"""The request to stop, which signals and `/server/shutdown` share."""

import trio

DRAIN_SECONDS = 5.0
DISPLACED_DRAIN_SECONDS = 0.5  # no turn can be stored, so this is only for refusals to go out


class Shutdown:
    def __init__(self) -> None:
        self.requested = trio.Event()
        self.deadline = trio.CancelScope()
        """The supervisor drains inside this."""

    def request(self, seconds: float = DRAIN_SECONDS) -> None:
        """A later request can bring the deadline forward, but never put it off."""
        self.deadline.deadline = min(self.deadline.deadline, trio.current_time() + seconds)
        self.requested.set()
