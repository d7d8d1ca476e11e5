"""Changing a settings group: try it outside the lock, save it, and only then apply it."""

from collections.abc import Sequence
from typing import Literal

import trio
from attrs import evolve, frozen

from owners.common.refusal import Refusal, no_such_session
from owners.common.shapes import Json
from owners.runtime.composition import features
from owners.runtime.handle import Runtime
from owners.settings.groups import Snapshot
from owners.settings.handle import PatchSettings, ReadSettings, Rehearse
from owners.settings.mcp import Server
from store.rows import Reason
from store.tables import conversation

COMPOSING_GROUPS = ("mcp", "extensions", "capabilities")


@frozen
class Saved:
    settings: Snapshot
    active_revision: str
    """The new one, unless applying it failed."""
    composition_changed: bool = False
    validation: Literal["passed", "skipped", "not_applicable"] = "not_applicable"
    warnings: Sequence[Reason] = ()


def _changed_servers(before: Snapshot, after: Snapshot) -> tuple[list[Server], list[str]]:
    """Those that must be connected to anew, and why any of them cannot be."""
    servers, faults = [], []
    for name, definition in after.groups.mcp.definitions.items():
        old = before.groups.mcp.definitions.get(name), before.mcp_secrets(name)
        if definition.enabled and old != (definition, after.mcp_secrets(name)):
            try:
                servers.append(after.server(name))
            except ValueError as error:
                faults.append(f"{name} cannot start: {error}")
    return servers, faults


async def _probe(runtime: Runtime, servers: Sequence[Server]) -> None:
    refusals = []

    async def probe(server: Server) -> None:
        try:
            await runtime.connections.probe(server)
        except Refusal as refusal:
            refusals.append(refusal)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for server in servers:
            nursery.start_soon(probe, server)
    if refusals:
        raise refusals[0]


async def _try_servers(runtime: Runtime, request: PatchSettings) -> tuple[Saved, PatchSettings]:
    before, after = await runtime.settings.mailbox.ask(Rehearse(request))
    servers, faults = _changed_servers(before, after)
    saved = Saved(after, after.revision("mcp"), validation="skipped")
    if request.patch.get("validate_connection", True):
        if faults:
            raise Refusal(409, "mcp_connection_failed", f"Nothing was saved. {faults[0]}.")
        await _probe(runtime, servers)
        passed = evolve(saved, validation="passed" if servers else "not_applicable")
        return passed, evolve(request, probed=servers)
    rest = "Sessions that have it loaded keep it as it was."
    warnings = [Reason("application_failed", f"Saved, but {why}. {rest}"[:4096]) for why in faults]
    active = request.revision if faults else saved.active_revision
    return evolve(saved, active_revision=active, warnings=warnings), request


async def _as_preferences(runtime: Runtime, patch: Json) -> Json:
    session_id = patch["catalog_session_id"]
    session = await runtime.ledger.read(lambda db: conversation.find_session(db, session_id))
    if session is None:
        raise Refusal(409, "session_not_found", str(no_such_session()))
    (plan := await runtime.composer.observe(session)).require_revision(patch["catalog_revision"])
    keys = {c.id: c.preference_key for c in plan.candidates if c.preference_key and not c.feature}
    features.require_known(choices := patch["choices"], keys, "catalog's candidates")
    # A null may be for a server that has been removed.
    return {"preferences": {keys.get(id, f"mcp:{id}"): choice for id, choice in choices.items()}}


async def _as_defaults(runtime: Runtime, patch: Json) -> Json:
    choices, known = patch.get("defaults", {}), [each.name for each in runtime.composer.features]
    features.require_known(choices, known, "extensions")
    earlier = (await runtime.settings.mailbox.ask(ReadSettings())).groups.extensions.defaults
    return {"defaults": features.exclusive(choices, earlier)}


async def change(runtime: Runtime, request: PatchSettings) -> Saved:
    group, expected = request.group, None
    if group == "mcp":
        expected, request = await _try_servers(runtime, request)
    elif group == "extensions":
        request = evolve(request, patch=await _as_defaults(runtime, request.patch))
    elif group == "capabilities":
        await runtime.settings.mailbox.ask(Rehearse(evolve(request, patch={})))  # 412 comes first
        request = evolve(request, patch=await _as_preferences(runtime, request.patch))
    settings = await runtime.settings.mailbox.ask(request)
    saved = evolve(expected or Saved(settings, settings.revision(group)), settings=settings)
    if group not in COMPOSING_GROUPS or settings.revision(group) == request.revision:
        return saved
    definitions = settings.groups.mcp.definitions
    runtime.connections.retain([name for name in definitions if definitions[name].enabled])
    await runtime.composer.find_overdue()
    return evolve(saved, composition_changed=True)
