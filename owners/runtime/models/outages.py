"""Waiting for a provider to come back. Times are Unix milliseconds.

Each session keeps a jittered rhythm of its own, so that they do not return in one burst. What they
share is whose turn it is to ask, so that a hundred ask no more often than one.
"""

import random

from attrs import define

from owners.runtime.models.events import Failure
from owners.runtime.models.failures import ATTEMPTS_MAX

FIRST_WAIT_MS = 10_000
WAIT_MS_MAX = 60_000
FORGOTTEN_AFTER_MS = 10 * WAIT_MS_MAX


def may_pass(failure: Failure) -> bool:
    """Not what is tried again only because the model may do better next time."""
    is_the_models = failure.is_the_models or failure.reason.code == "provider_protocol"
    return failure.retryable and not is_the_models


def wait_ms(waited_ms: int, *, was_paid_for: bool = False) -> int:
    """A reply that always breaks off halfway is tried for ever more seldom, with no cap."""
    longest = max(waited_ms, FIRST_WAIT_MS)
    return round((longest if was_paid_for else min(longest, WAIT_MS_MAX)) * random.uniform(0.5, 1))


@define
class _Trouble:
    since: int
    latest: int
    failures: int = 0
    next_try: int = 0


class Outages:
    """By a target's identity, since a limit may be one key's or one model's."""

    def __init__(self) -> None:
        self._troubles: dict[str, _Trouble] = {}

    def note(self, identity: str, failure: Failure | None, now: int) -> None:
        """After each attempt that has ended by itself."""
        oldest = now - FORGOTTEN_AFTER_MS
        self._troubles = {name: t for name, t in self._troubles.items() if t.latest > oldest}
        if failure and may_pass(failure):
            trouble = self._troubles.setdefault(identity, _Trouble(now, now))
            trouble.latest, trouble.failures = now, trouble.failures + 1
        else:
            self._troubles.pop(identity, None)

    def is_down(self, identity: str) -> bool:
        return identity in self._troubles and self._troubles[identity].failures >= ATTEMPTS_MAX

    def may_ask(self, identity: str, now: int) -> bool:
        """For one that has been waiting. While it is down, a yes uses up the turn of all."""
        if not self.is_down(identity):
            return True
        if now < (trouble := self._troubles[identity]).next_try <= now + WAIT_MS_MAX:
            return False
        trouble.next_try = now + wait_ms(now - trouble.since)
        return True
