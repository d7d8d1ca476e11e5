"""The way to models: which one a session has, what is known of it, and one attempt at it."""

from bisect import bisect_right
from collections.abc import Callable

import trio
from attrs import frozen

from owners.common.identity import Clock
from owners.common.refusal import Refusal, invalid
from owners.common.shapes import Json
from owners.runtime.models.catalog import Catalog, Facts
from owners.runtime.models.catalog.listing import Listing
from owners.runtime.models.catalog.rules import Model
from owners.runtime.models.events import Failure, Finished, ModelEvent, Tokens
from owners.runtime.models.features import Feature
from owners.runtime.models.target import Target, target_for, unsaved_target
from owners.runtime.models.transport import Bearer, Transport
from owners.settings.groups import Snapshot
from owners.settings.handle import Settings
from store.tables.conversation import Session

TARGETS_MAX = 256
CLOSE_SECONDS_MAX = 1.0

_DEPEND_ON_THE_CONVERSATION = {
    Feature.IMAGES,
    Feature.REASONING,
    Feature.THINKING,
    Feature.OUTPUT_CAP,
}


@frozen
class Quirks:
    """What a server has refused and then done without, so that every turn need not find out."""

    avoided: frozenset[str] = frozenset()
    takes_hints: bool = False
    """It has answered a request that had them, so they are not the cause of a vague refusal."""


@frozen
class Prepared:
    target: Target
    facts: Facts
    has_chosen_cap: bool
    """The user has set the limit on a reply."""


def _target(session: Session, settings: Snapshot) -> Target:
    name = session.provider_profile
    if name is None or session.model is None:
        detail = "This session has no provider profile. Add one, and give it to the session."
        raise Refusal("conflict", "provider_unconfigured", detail)
    if name not in settings.groups.providers.profiles:
        detail = (
            f"The provider profile {name!r} is gone. Add it again, or give the session another."
        )
        raise Refusal("conflict", "provider_unconfigured", detail)
    return target_for(settings, name, session.model, session.effort)


def _target_to_list(settings: Snapshot, profile: str) -> Target:
    if profile not in settings.groups.providers.profiles:
        raise invalid(f"No provider profile is named {profile!r}.")
    try:
        return target_for(settings, profile)
    except Refusal as refusal:  # its account is gone, and the protocol has no conflict here
        raise invalid(str(refusal)) from None


def _names(target: Target, listing: Listing) -> list[str]:
    if listing.models:
        return sorted(listing.models)
    if listing.observed_at is None:
        why = listing.failure or "it did not answer in time"
        detail = f"Cannot list the models at {target.endpoint}: {why}. Any ID works with model=."
        raise Refusal("unavailable", "models_unavailable", detail)
    return [target.model] if target.profile else []


class Models:
    """It has no mailbox. All that it keeps is a cache, which any task may fill."""

    def __init__(self, settings: Settings, clock: Clock, bearer: Bearer) -> None:
        self._settings, self._transport = settings, Transport(bearer)
        self._catalog = Catalog(self._transport, clock)
        self._quirks: dict[tuple[str, str | None], Quirks] = {}

    async def require(self, session: Session) -> None:
        try:
            _target(session, self._settings.latest)
        except Refusal:  # a rejection is for good, so it must not rest on an old reading
            _target(session, await self._settings.read())

    def image_edge(self, session: Session) -> int | None:
        profiles = self._settings.latest.groups.providers.profiles
        profile = profiles.get(session.provider_profile or "")
        return profile.image_edge if profile else None

    async def prepare(self, session: Session) -> Prepared:
        target = _target(session, settings := self._settings.latest)
        is_chosen = bool(settings.groups.providers.profiles[target.profile].max_output_tokens)
        return Prepared(target, await self._catalog.facts(target, settings), is_chosen)

    async def attempt(
        self, target: Target, request: Json, listen: Callable[[ModelEvent], Failure | None]
    ) -> Finished | Failure:
        return await self._transport.attempt(target, request, listen)

    def cost_usd(self, target: Target, tokens: Tokens) -> float | None:
        return self._catalog.cost_usd(target, tokens)

    async def has_price(self, target: Target) -> bool:
        return await self._catalog.has_price(target)

    def learn_window(self, target: Target, tokens: int) -> None:
        self._catalog.learn_window(target, tokens)

    def quirks(self, target: Target) -> Quirks:
        return self._quirks.get((target.identity, target.effort), Quirks())

    def learn_quirks(self, target: Target, avoided: frozenset[str], *, took_hints: bool) -> None:
        key = target.identity, target.effort
        if key not in self._quirks and len(self._quirks) >= TARGETS_MAX:
            del self._quirks[next(iter(self._quirks))]
        self._quirks[key] = Quirks(avoided - _DEPEND_ON_THE_CONVERSATION, took_hints)

    async def page(
        self, source: str | tuple[str, str | None], only: str | None, after: str, limit: int
    ) -> tuple[Target, list[Model]]:
        """`source` is a profile, or else a provider with its endpoint."""
        settings = await self._settings.read()
        if isinstance(source, str):
            target = _target_to_list(settings, source)
        else:
            target = unsaved_target(settings, *source)
        listing = await self._catalog.listing(target)
        names = [only] if only else _names(target, listing)
        wanted = names[bisect_right(names, after) :][:limit]
        return target, await self._catalog.describe(target, settings, listing, wanted)

    async def refresh(self) -> dict[str, Listing]:
        """Each profile's listing, asked for anew."""

        async def refresh(name: str) -> None:
            listings[name] = await self._catalog.refresh(target_for(settings, name))

        settings, listings = await self._settings.read(), dict[str, Listing]()
        async with trio.open_nursery() as nursery:
            for name in settings.groups.providers.profiles:
                nursery.start_soon(refresh, name)
        return listings


async def run_models(
    settings: Settings,
    clock: Clock,
    bearer: Bearer,
    *,
    task_status: trio.TaskStatus[Models] = trio.TASK_STATUS_IGNORED,
) -> None:
    task_status.started(models := Models(settings, clock, bearer))
    try:
        await trio.sleep_forever()
    finally:
        with trio.move_on_after(CLOSE_SECONDS_MAX, shield=True):
            await models._transport.aclose()
