"""What is known of each model: its window, its limits and its price.

Four sources speak: the endpoint, the price list, the profile, and the provider's own overflow
errors. This module gathers them, and `rules` says which to believe.
"""

from collections.abc import Callable, Sequence

import trio
from attrs import evolve, frozen

from owners.common.identity import Clock
from owners.runtime.models.catalog import rules
from owners.runtime.models.catalog.discovery import Listings
from owners.runtime.models.catalog.listing import Listed, Listing
from owners.runtime.models.catalog.rules import Model, Published
from owners.runtime.models.events import Tokens
from owners.runtime.models.target import Target
from owners.runtime.models.transport import Transport
from owners.settings.groups import Snapshot
from owners.settings.providers import TOKENS_MAX

FACTS_SECONDS_MAX = 2.0
FACTS_LISTING_SECONDS_MAX = 1.5
BROWSING_SECONDS_MAX = 10.0
BROWSING_AGE_MS_MAX = 5 * 1000
LEARNED_AGE_MS_MAX = 3600 * 1000


@frozen
class Facts:
    """What a turn needs to know. Unknown is None."""

    context_tokens: int | None
    """The effective window."""
    output_tokens_max: int | None
    accepts_images: bool | None


@frozen
class _Learned:
    tokens: int
    expires_at: int


class Catalog:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._clock = clock
        self._listings = Listings(transport, clock)
        self._learned: dict[tuple[str, str], _Learned] = {}
        self._look_up: Callable[[str, str, int], Published | None] | None = None
        self._thread = trio.CapacityLimiter(1)

    async def facts(self, target: Target, settings: Snapshot) -> Facts:
        """Never fails, nor waits long: what is not known by then is left for the next call."""
        deadline = trio.current_time() + FACTS_SECONDS_MAX
        listing = await self._listings.fresh(target, FACTS_LISTING_SECONDS_MAX)
        with trio.move_on_at(deadline):
            await self._load_prices(target, listing, [target.model])
        await trio.lowlevel.checkpoint()
        model = self._describe(target, settings, listing)
        accepts_images = "image" in model.modalities if model.modalities else None
        return Facts(model.effective_tokens, model.output_tokens_max, accepts_images)

    def learn_window(self, target: Target, tokens: int) -> None:
        """An overflow error named the real window, which for a while beats every other source."""
        if 0 < tokens <= TOKENS_MAX:
            now = self._clock()
            self._learned = {k: v for k, v in self._learned.items() if v.expires_at > now}
            self._learned[target.endpoint, target.model] = _Learned(
                tokens, now + LEARNED_AGE_MS_MAX
            )

    def cost_usd(self, target: Target, tokens: Tokens) -> float | None:
        """None if none is reported and the price is unknown, as it may be until `facts` has run."""
        # A gateway that knows no price may report 0, so that gives way to the user's own.
        if tokens.cost_usd or (tokens.cost_usd == 0 and target.price is None):
            return tokens.cost_usd
        listed = self._listings.latest(target).find(target.model)
        tiers = rules.price_tiers(target.price, listed, self._published(target, listed))
        rates = rules.rates_for(tiers, tokens.prompt or 0)
        return rates.cost_usd(tokens) if rates else None

    async def has_price(self, target: Target) -> bool:
        """Unlike `facts`, this waits for the sources, since a budget hangs on the answer."""
        nothing = Tokens(0, 0, 0)
        if self.cost_usd(target, nothing) is None:
            listing = await self._listings.fresh(target, BROWSING_SECONDS_MAX)
            await self._load_prices(target, listing, [target.model])
        return self.cost_usd(target, nothing) is not None

    async def listing(self, target: Target) -> Listing:
        """For someone who is choosing a model, and would wait to see one that is new."""
        return await self._listings.fresh(target, BROWSING_SECONDS_MAX, BROWSING_AGE_MS_MAX)

    async def refresh(self, target: Target) -> Listing:
        return await self._listings.fresh(target, BROWSING_SECONDS_MAX, age_ms_max=0)

    async def describe(
        self, target: Target, settings: Snapshot, listing: Listing, names: Sequence[str]
    ) -> list[Model]:
        """The named models at the target's endpoint, whether or not it lists them."""

        def describe_all() -> list[Model]:  # each is a search of the price list
            return [self._describe(evolve(target, model=name), settings, listing) for name in names]

        await self._load_prices(target, listing, names)
        return await trio.to_thread.run_sync(describe_all, limiter=self._thread)

    def _describe(self, target: Target, settings: Snapshot, listing: Listing) -> Model:
        published = self._published(target, listing.find(target.model))
        learned = self._learned.get((target.endpoint, target.model))
        window = learned.tokens if learned and learned.expires_at > self._clock() else None
        return rules.describe(target, settings, listing, published, window)

    def _published(self, target: Target, listed: Listed | None) -> Published:
        if self._look_up is None or not rules.may_be_published(target, listed):
            return Published()
        return self._look_up(target.endpoint, target.model, self._clock()) or Published()

    async def _load_prices(self, target: Target, listing: Listing, names: Sequence[str]) -> None:
        """Only if they could apply. A load that is given up on still finishes."""

        def load() -> None:
            from owners.runtime.models.catalog.prices import look_up

            self._look_up = look_up

        could_apply = (rules.may_be_published(target, listing.find(name)) for name in names)
        if self._look_up is None and any(could_apply):
            await trio.to_thread.run_sync(load, limiter=self._thread, abandon_on_cancel=True)
