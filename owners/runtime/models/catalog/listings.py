"""Each endpoint's latest listing, fetched by one caller on behalf of all."""

import trio
from attrs import Factory, define, evolve

from owners.common.identity import Clock
from owners.runtime.models.catalog.discovery import Unanswered, discover
from owners.runtime.models.catalog.listing import Listing
from owners.runtime.models.target import Target
from owners.runtime.models.transport import Transport

ENDPOINTS_MAX = 256
HOSTED_AGE_MS_MAX = 3600 * 1000
SELF_HOSTED_AGE_MS_MAX = 15 * 1000  # models come and go there, and change size
FAILURE_AGE_MS_MAX = 60 * 1000


@define
class _Slot:
    listing: Listing = Factory(Listing)
    asked_at: int | None = None
    fetching: trio.Lock = Factory(trio.Lock)

    def is_fresh(self, now: int, age_ms_max: int) -> bool:
        if self.listing.failure:
            age_ms_max = min(age_ms_max, FAILURE_AGE_MS_MAX)
        elif any(model.is_self_hosted for model in self.listing.models.values()):
            age_ms_max = min(age_ms_max, SELF_HOSTED_AGE_MS_MAX)
        return self.asked_at is not None and 0 <= now - self.asked_at < age_ms_max


class Listings:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport, self._clock = transport, clock
        self._slots: dict[tuple[str, bool, str | None], _Slot] = {}
        """The least recently used comes first."""

    def latest(self, target: Target) -> Listing:
        return self._slot(target).listing

    async def fresh(
        self, target: Target, seconds_max: float, age_ms_max: int = HOSTED_AGE_MS_MAX
    ) -> Listing:
        """Settles for an older listing if a new one cannot be had within `seconds_max`."""
        slot = self._slot(target)
        if slot.is_fresh(self._clock(), age_ms_max):
            return slot.listing
        deadline = trio.current_time() + seconds_max
        with trio.move_on_at(deadline) as queueing:
            await slot.fetching.acquire()
        if queueing.cancelled_caught:
            return slot.listing
        try:
            if not slot.is_fresh(self._clock(), age_ms_max):
                await self._fetch(slot, target, max(deadline - trio.current_time(), 0))
        finally:
            slot.fetching.release()
        return slot.listing

    async def _fetch(self, slot: _Slot, target: Target, seconds_max: float) -> None:
        try:
            models = await discover(self._transport, target, seconds_max)
            slot.listing = Listing(models, observed_at=self._clock())
        except Unanswered as why:
            slot.listing = evolve(slot.listing, failure=str(why))
        slot.asked_at = self._clock()

    def _slot(self, target: Target) -> _Slot:
        key = target.endpoint, target.protocol == "anthropic", target.caller
        slot = self._slots[key] = self._slots.pop(key) if key in self._slots else _Slot()
        if len(self._slots) > ENDPOINTS_MAX:
            del self._slots[next(iter(self._slots))]
        return slot
