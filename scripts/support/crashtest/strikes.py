"""When to strike: at one fault's place, or again and again at random."""

import random
from collections.abc import Collection, Sequence
from typing import Protocol

from crashtest.faults import (
    CUT,
    DELETE,
    DROP,
    EIO,
    FULL,
    KILL,
    KILL_FAR,
    LINK_POINTS,
    NONE,
    REPLACE,
    REQUEST,
    SYNC,
    SYNC_CUT,
    TORN,
    Fault,
)

ANY_RECOVERY = [
    f"{b}.{side}"
    for b in ("store.migrate", "turn.abandon", "store.sweep")
    for side in ("before", "after")
]
SETTINGS_RECOVERY = [
    "settings.replace.after",
    "credentials.replace.before",
    "settings.forget.before",
]
LOGIN_RECOVERY = ["login.recover.before", "login.recover.after"]
RESTORE_RECOVERY = ["restore.step.after", "restore.finish.before"]
TURN_RECOVERY = ["turn.consume.before", "turn.consume.after"]
_RECOVERY_OF = {
    "settings": SETTINGS_RECOVERY,
    "cred": SETTINGS_RECOVERY,
    "login": LOGIN_RECOVERY,
    "restore": RESTORE_RECOVERY,
}

SECOND_CRASH_ODDS = {KILL: 0.5, CUT: 0.5, SYNC_CUT: 0.5, TORN: 0.2}
MIXED_FAULTS_MAX = 8
# Passes between two faults. The short gap falls in the recovery from the first.
GAPS_MAX = (15, 120)
FIRST_GAPS_MAX = (60, 200)


class Strikes(Protocol):
    def watches(self, point: str) -> bool: ...

    def at(self, point: str, nth: int, struck: Sequence[Fault]) -> str | None:
        """The mode of the fault that is due now, if any."""


class One:
    """A second crash may follow, most often in the recovery from the first."""

    def __init__(self, fault: Fault, seed: int, *, can_cut: bool = False) -> None:
        """With `can_cut` that crash is a power cut, for which the trial needs a fitting disk."""
        chance = random.Random(f"{seed} {fault}")
        own = (places for area, places in _RECOVERY_OF.items() if area in fault.point)
        second = chance.choice(chance.choice([ANY_RECOVERY, next(own, TURN_RECOVERY)]))
        self._fault = fault
        self._second = second if chance.random() < SECOND_CRASH_ODDS.get(fault.mode, 0) else None
        self.second_mode = self._second and (CUT if can_cut else KILL)

    def watches(self, point: str) -> bool:
        return self._fault.mode == NONE or point in (self._fault.point, self._second)

    def at(self, point: str, nth: int, struck: Sequence[Fault]) -> str | None:
        if not struck and (point, nth) == (self._fault.point, self._fault.nth):
            return self._fault.mode
        return self.second_mode if len(struck) == 1 and point == self._second else None


class Mixed:
    """The seed settles each fault's mode, and how many passes come before it."""

    def __init__(self, run: Fault, seed: int, unavailable: Collection[str]) -> None:
        far = [DROP, DROP, KILL_FAR, KILL]
        near = [KILL, KILL, TORN, TORN, TORN, EIO, EIO, FULL, DELETE, REPLACE]
        modes = [mode for mode in (far if run.needs_host else near) if mode not in unavailable]
        chance = random.Random(f"{seed} {run}")
        self._modes = chance.choices(modes, k=MIXED_FAULTS_MAX)
        self._gaps = [chance.randint(1, chance.choice(GAPS_MAX)) for _ in self._modes]
        self._gaps[0] = chance.randint(1, chance.choice(FIRST_GAPS_MAX))

    def watches(self, point: str) -> bool:
        return True

    def at(self, point: str, nth: int, struck: Sequence[Fault]) -> str | None:
        if not self._modes:
            return None
        self._gaps[0] -= 1
        if self._gaps[0] > 0 or not _can_strike(self._modes[0], point):
            return None
        del self._gaps[0]
        return self._modes.pop(0)


def _can_strike(mode: str, point: str) -> bool:
    if mode in (FULL, DELETE, REPLACE):
        return point == REQUEST
    if mode in (DROP, KILL_FAR):
        return point in LINK_POINTS
    return point == SYNC if mode == EIO else point != REQUEST
