"""The runtime: what sessions share, and the bounded workers that prepare their turns."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

import trio
from attrs import frozen

from owners.common.identity import Clock
from owners.common.pictures import Picture, examine
from owners.common.refusal import Refusal
from owners.common.secrets import redact
from owners.runtime.composition import features
from owners.runtime.composition.composer import Composer
from owners.runtime.composition.features import CORE_FEATURES
from owners.runtime.composition.loaded import Composition
from owners.runtime.contexts import Contexts
from owners.runtime.mcp.pool import Connections
from owners.runtime.models.catalog import Catalog, Facts
from owners.runtime.models.events import Tokens
from owners.runtime.models.handle import Quirks
from owners.runtime.models.target import Target, target_for
from owners.runtime.models.transport import Bearer, Transport
from owners.session.notifier import Notifier
from owners.settings.groups import Snapshot
from owners.settings.handle import ReadSettings, Settings
from owners.workspace import threads
from owners.workspace.kernel.pool import Kernels
from owners.workspace.programs import Programs
from owners.workspace.sandbox import Sandbox
from store.owner import Store
from store.tables.conversation import Session

T = TypeVar("T")

KERNEL_STARTS_MAX = 4
DECODING_WORKERS_MAX = 2
CLOSE_SECONDS_MAX = 1.0


@frozen
class Prepared:
    target: Target
    composition: Composition
    facts: Facts


def _target(session: Session, settings: Snapshot) -> Target:
    name = session.provider_profile
    if name is None or session.model is None:
        detail = "This session has no provider profile. Add one, and give it to the session."
        raise Refusal(409, "provider_unconfigured", detail)
    if name not in settings.groups.providers.profiles:
        detail = (
            f"The provider profile {name!r} is gone. Add it again, or give the session another."
        )
        raise Refusal(409, "provider_unconfigured", detail)
    return target_for(settings, name, session.model, session.effort)


class Runtime:
    def __init__(
        self,
        ledger: Store,
        settings: Settings,
        clock: Clock,
        home: Path,
        tokens: Collection[str],
        bearer: Bearer,
        nursery: trio.Nursery,
    ) -> None:
        self.ledger = ledger
        self.settings = settings
        self.clock = clock
        self.output, self.pastes = home / "output", home / "pastes"
        """Each holds a folder per session."""
        self.transport = Transport(bearer)
        self.catalog = Catalog(self.transport, clock)
        self.quirks = Quirks()
        self.contexts = Contexts()
        self._decoding = trio.CapacityLimiter(DECODING_WORKERS_MAX)
        # Apart, so that no crowd of starting turns takes the threads that answer requests.
        self._observation, preparation = threads.Workers(), threads.Workers()
        sandbox = Sandbox(home, lambda: settings.latest.groups.policy)
        nursery.start_soon(sandbox.check)
        starts = trio.CapacityLimiter(KERNEL_STARTS_MAX)
        self.kernels = Kernels(self.output, starts, self.secrets, sandbox)
        self.programs = Programs(ledger)
        self.notifier = Notifier(settings, self.secrets, self.programs)
        nursery.start_soon(self.notifier.run)
        self.connections = Connections(
            nursery, self.secrets, self.programs.environment, home / "mcp"
        )
        workers = self._observation, preparation
        self.composer = Composer(
            settings, self.connections, CORE_FEATURES, home, self.redact, *workers
        )
        self._tokens = tokens

    def secrets(self) -> set[str]:
        return {*self._tokens, *self.settings.known_secrets}

    def redact(self, text: str) -> str:
        return redact(text, self.secrets())

    async def resolve_workspace(self, location: str) -> str:
        return await self._observation.locate(location)

    async def check(self, session: Session) -> None:
        """Refuse, if the session could not run a turn just now."""
        await self._observation.look(session.workspace, threads.require_folder)
        try:
            _target(session, self.settings.latest)
        except Refusal:  # a rejection is for good, so it must not rest on an old reading
            _target(session, await self.settings.mailbox.ask(ReadSettings()))

    async def knows_price(self, session: Session) -> bool:
        await self.catalog.facts(
            target := _target(session, self.settings.latest), self.settings.latest
        )
        return self.catalog.cost_usd(target, Tokens(0, 0, 0)) is not None

    async def decode(self, work: Callable[[], T]) -> T:
        """Run work that takes much memory, such as on images, on one of a few threads."""
        return await trio.to_thread.run_sync(work, limiter=self._decoding)

    async def examine(self, image: bytes, edge_max: int | None) -> Picture:
        return await self.decode(lambda: examine(image, edge_max))

    def image_edge(self, session: Session) -> int | None:
        profile = self.settings.latest.groups.providers.profiles.get(session.provider_profile or "")
        return profile.image_edge if profile else None

    async def prepare(self, session: Session) -> Prepared:
        folder = session.active_workspace
        if session.id in self.composer.loaded:  # otherwise loading does both of these
            await self._observation.look(folder, threads.require_folder)
            await self.settings.mailbox.ask(ReadSettings())
        composition, settings = await self.composer.for_turn(session), self.settings.latest
        features.require_real(settings.groups.extensions.defaults, self.composer.features)
        target = _target(session, settings)
        return Prepared(target, composition, await self.catalog.facts(target, settings))


async def run_runtime(
    ledger: Store,
    settings: Settings,
    clock: Clock,
    home: Path,
    tokens: Collection[str],
    bearer: Bearer,
    *,
    task_status: trio.TaskStatus[Runtime] = trio.TASK_STATUS_IGNORED,
) -> None:
    async with trio.open_nursery() as nursery:
        runtime = Runtime(ledger, settings, clock, home, tokens, bearer, nursery)
        task_status.started(runtime)
        try:
            await trio.sleep_forever()
        finally:
            with trio.move_on_after(CLOSE_SECONDS_MAX, shield=True):
                await runtime.transport.aclose()
