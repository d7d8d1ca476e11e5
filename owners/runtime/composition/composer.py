"""Discovering, building and keeping track of compositions, on workers that are bounded."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from owners.common.refusal import Refusal
from owners.runtime.composition import choosing, skills
from owners.runtime.composition.choosing import Plan
from owners.runtime.composition.discovery import Document, Found, discover
from owners.runtime.composition.features import Feature
from owners.runtime.composition.loaded import Composition, Expansion, expand_skill
from owners.runtime.composition.texts import Skipped, read_text
from owners.runtime.mcp.pool import Connections
from owners.settings.handle import ReadSettings, Settings
from owners.workspace import threads
from store.tables.conversation import Selection, Session

GLIMPSE_SECONDS_MAX = 1.0
SERVER_WAIT_SECONDS_MAX = 5.0


CORE_TOOL_NAMES = (
    *("python", "shell", "shell_outside", "read", "write", "edit", "skill", "search_history"),
    *("spawn_agent", "wait_agent", "list_agents", "message_agent", "cancel_agent", "close_agent"),
)


class Composer:
    def __init__(
        self,
        settings: Settings,
        connections: Connections,
        features: Sequence[Feature],
        home: Path,
        redact: Callable[[str], str],
        observation: threads.Workers,
        preparation: threads.Workers,
    ) -> None:
        self.features = features
        self.loaded: dict[str, Composition] = {}
        """By session. Only that session's actor, or its run, puts one here or takes it away."""
        self.overdue: set[str] = set()
        """The loaded sessions that a reload would change, as far as anyone has looked."""
        self._settings, self._connections, self._redact = settings, connections, redact
        self._observation, self._preparation = observation, preparation
        self._discover = partial(discover, user_home=Path.home(), home=home, redact=redact)

    @property
    def tool_names(self) -> set[str]:
        """Of every tool that is built in, whether or not some session has it."""
        return {*CORE_TOOL_NAMES, *(name for each in self.features for name in each.tool_names)}

    def is_served(self, name: str) -> bool:
        return self._settings.latest.groups.extensions.defaults.get(name, True)

    def strategy(self, session: Session) -> str | None:
        loaded = self.loaded.get(session.id)
        plan = loaded.plan if loaded else self._plan(Found(session.workspace), None)
        return plan.strategy(session.selection)

    def _plan(self, found: Found, selection: Selection | None) -> Plan:
        return choosing.plan(found, self._settings.latest, self.features, selection or {})

    def _assess(self, session_id: str, desired: Plan) -> None:
        loaded = self.loaded.get(session_id)
        if loaded and loaded.revision != desired.revision:
            self.overdue.add(session_id)
        else:
            self.overdue.discard(session_id)

    # Looking. None of it starts a server, or waits for a slot that a kernel's start can hold.

    async def observe(self, session: Session) -> Plan:
        """From the files and settings as they are now. Refuses if it cannot tell."""
        found = await self._observation.look(session.workspace, self._discover)
        await self._settings.mailbox.ask(ReadSettings())
        self._assess(session.id, plan := self._plan(found, session.selection))
        return plan

    async def glimpse(self, session: Session) -> Plan:
        """For a read that must answer whatever the disk does."""
        found = await self._glimpse(session.workspace) or self._last_found(session)
        self._assess(session.id, plan := self._plan(found, session.selection))
        return plan

    async def _glimpse(self, workspace: str) -> Found | None:
        with trio.move_on_after(GLIMPSE_SECONDS_MAX), suppress(Refusal):
            return await self._observation.look(workspace, self._discover)
        return None

    def _last_found(self, session: Session) -> Found:
        loaded = self.loaded.get(session.id)
        return loaded.plan.found if loaded else Found(session.workspace)

    async def find_overdue(self) -> None:
        async def look(workspace: str, members: dict[str, Composition]) -> None:
            found = await self._glimpse(workspace)
            for session_id, loaded in members.items():
                if self.loaded.get(session_id) is loaded:
                    plan = loaded.plan
                    self._assess(session_id, self._plan(found or plan.found, plan.selection))

        by_workspace: dict[str, dict[str, Composition]] = {}
        for session_id, loaded in self.loaded.items():
            by_workspace.setdefault(loaded.plan.found.workspace, {})[session_id] = loaded
        async with trio.open_nursery() as nursery:
            for workspace, members in by_workspace.items():
                nursery.start_soon(look, workspace, members)

    # Building.

    async def prepare(self, session: Session) -> Plan:
        found = await self._preparation.look(session.active_workspace, self._discover)
        await self._settings.mailbox.ask(ReadSettings())
        return self._plan(found, session.selection)

    def reselected(self, plan: Plan, selection: Selection) -> Plan:
        return self._plan(plan.found, selection)

    async def build(self, plan: Plan, replacing: Composition | None = None) -> Composition:
        """The caller installs it or closes it."""
        candidate = Composition(plan, self._connections, self._read_skill, self._redact)
        old = replacing.leases if replacing else {}
        working = [name for name in old if old[name].is_ready]
        hung = [
            name
            for name in old
            if name not in working and old[name].server == candidate.server(name)
        ]
        try:
            candidate.revive(now=replacing is not None)
            await candidate.settle(candidate.leases.keys() - hung, SERVER_WAIT_SECONDS_MAX)
            # What works now is not given up for a successor that has yet to prove itself.
            await candidate.settle(working, math.inf)
        except BaseException:
            candidate.close()
            raise
        return candidate

    def install(self, session_id: str, composition: Composition | None) -> None:
        if old := self.loaded.pop(session_id, None):
            old.close()
        if composition:
            self.loaded[session_id] = composition
        self.overdue.discard(session_id)

    async def for_turn(self, session: Session) -> Composition:
        if loaded := self.loaded.get(session.id):
            loaded.revive()
        else:
            self.install(session.id, loaded := await self.build(await self.prepare(session)))
        return loaded

    # Inputs.

    async def _read_skill(self, skill: Document, arguments: str | None) -> str:
        def read(_: Path) -> str:
            content = read_text(skill.path, skill.label, skill.bounds).content
            return skills.present(skills.parse(content, skill.title), skill.path, arguments)

        folder = (skill.real_path or skill.path).parents[1]
        try:
            return self._redact(await self._observation.look(str(folder), read))
        except Skipped as skipped:
            raise Refusal(409, "skill_unavailable", skipped.reason(skill.label).detail) from None

    async def expand_skill(
        self, session: Session, candidate_id: str, seen_revision: str, arguments: str
    ) -> Expansion:
        (plan := await self.observe(session)).require_revision(seen_revision)
        candidate = plan.of("skill").get(candidate_id)
        if not (candidate and candidate.enabled and candidate.document):
            why = candidate.diagnostic.detail if candidate and candidate.diagnostic else ""
            detail = f"The session has no such skill enabled. Read its catalog. {why}".strip()
            raise Refusal(409, "skill_unavailable", detail)
        return await expand_skill(self._read_skill, candidate.document, arguments)

    async def expand_command(self, session: Session, id: str, arguments: object) -> Expansion:
        if loaded := self.loaded.get(session.id):
            loaded.revive()
            return await loaded.expand(id, arguments)
        plan = await self.observe(session)
        needed = [c for c in plan.candidates if c.kind != "mcp" or id.startswith(f"mcp:{c.id}:")]
        with closing(await self.build(evolve(plan, candidates=needed))) as borrowed:
            return await borrowed.expand(id, arguments)
