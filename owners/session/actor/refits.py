"""Replacing what an idle session runs with: its composition, or its kernel. Build, then swap."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from attrs import evolve

from owners.common.refusal import Refusal
from owners.runtime.composition import choosing
from owners.runtime.composition.loaded import Composition
from owners.session.actor.messages import CommitEdit, Edit, RecordNote, Reloaded
from owners.session.records import configuration, notes
from owners.session.turn.run import Run
from owners.workspace.kernel.handle import Kernel
from owners.workspace.kernel.upgrade import Upgrade
from store.database import StorageError
from store.rows import Reason
from store.tables import environments

T = TypeVar("T")

WARNINGS_MAX = 100
DETAIL_CHARS_MAX = 3000

_WAY_OUT = (
    "The session keeps the server that it has. Mend the definition; or, if the server cannot run "
    "twice at once, restart the daemon."
)


async def _or_refuse(run: Run, work: Callable[[], Awaitable[T]]) -> T:
    if (result := await run.unless_interrupted(work)) is None:
        raise Refusal(409, "interrupted", "It was interrupted, and nothing has changed.")
    return result


def _regressions(old: Composition | None, new: Composition) -> Sequence[Reason]:
    """Servers that work now, and would stop. One that never worked is merely quarantined."""
    unresolved = {c.id: c.diagnostic for c in new.plan.of("mcp").values() if c.is_broken}
    broken = unresolved | new.quarantine()
    working = [name for name, lease in old.leases.items() if lease.is_ready] if old else []
    return [
        Reason(why.code, f"{why.detail[:DETAIL_CHARS_MAX]} {_WAY_OUT}")
        for name in working
        if (why := broken.get(name))
    ]


async def reload(run: Run) -> Reloaded:
    composer, session = run.runtime.composer, run.live.session
    old = composer.loaded.get(session.id)
    try:
        plan = await _or_refuse(run, partial(composer.prepare, session))
        new = await _or_refuse(run, partial(composer.build, plan, old))
    except Refusal as refusal:
        failures: Sequence[Reason] = [Reason(refusal.problem.code, refusal.problem.detail)]
    except StorageError as error:
        failures = [Reason(error.code, str(error))]
    else:
        if not (failures := _regressions(old, new)):
            composer.install(session.id, new)
            run.live.invalidate("catalog")
            return Reloaded(new.revision, [why for _, why in new.warnings()][:WARNINGS_MAX])
        new.close()
    return Reloaded(old.revision if old else None, failures[1:WARNINGS_MAX], failures[0])


async def reselect(edit: Edit, run: Run) -> None:
    composer, session = run.runtime.composer, run.live.session
    await run.read(lambda db: configuration.require_current(db, session.id, edit.etag))
    current = await _or_refuse(run, partial(composer.prepare, session))
    seen = edit.patch.get("catalog_revision")
    selection = choosing.reselect(current, edit.patch["selection"], seen)
    old, plan = composer.loaded.get(session.id), composer.reselected(current, selection)
    new = await _or_refuse(run, partial(composer.build, plan, old))
    try:
        for why in _regressions(old, new):
            raise Refusal(409, why.code, why.detail)
        await run.ask(CommitEdit(evolve(edit, patch=edit.patch | {"selection": selection})))
    except BaseException:
        new.close()
        raise
    composer.install(session.id, new)
    run.live.invalidate("catalog")


async def upgrade(kernel: Kernel, run: Run) -> Upgrade:
    kernel.environment = await run.read(lambda db: environments.find(db, run.live.session.id))
    result = await kernel.upgrade(run.stopping)
    if result.state == "upgraded":
        await run.report(RecordNote(notes.upgraded(result)))
    return result
