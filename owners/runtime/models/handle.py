"""What each server has refused and then done without, so that every turn need not find out."""

from attrs import frozen

from owners.runtime.models.features import Feature
from owners.runtime.models.target import Target

TARGETS_MAX = 256

_DEPEND_ON_THE_CONVERSATION = {
    Feature.IMAGES,
    Feature.REASONING,
    Feature.THINKING,
    Feature.OUTPUT_CAP,
}


@frozen
class Known:
    avoided: frozenset[str] = frozenset()
    takes_hints: bool = False
    """It has answered a request that had them, so they are not the cause of a vague refusal."""


class Quirks:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None], Known] = {}

    def of(self, target: Target) -> Known:
        return self._known.get((target.identity, target.effort), Known())

    def remember(self, target: Target, avoided: frozenset[str], *, took_hints: bool) -> None:
        key = target.identity, target.effort
        if key not in self._known and len(self._known) >= TARGETS_MAX:
            del self._known[next(iter(self._known))]
        self._known[key] = Known(avoided - _DEPEND_ON_THE_CONVERSATION, took_hints)
