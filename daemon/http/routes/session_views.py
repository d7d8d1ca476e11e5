"""A session as the protocol shows it: in a list, as its configuration, and in full."""

import attrs

from daemon.http.call import Daemon
from daemon.http.routes.history import active_output, page_view
from owners.common.identity import timestamp
from owners.common.shapes import Json
from owners.runtime.composition.choosing import SECTIONS, Plan
from owners.runtime.composition.loaded import Composition
from owners.session import views
from owners.session.actor.messages import Snapshot
from owners.session.records import history
from owners.session.records.change import require_session
from owners.session.records.configuration import etag
from owners.session.records.history import Page, Window
from store.database import Db
from store.tables import families, operations
from store.tables.conversation import Session, Spent
from store.tables.operations import Creation, Waiting

QUARANTINE_CHARS_MAX = 512


def _preferences(session: Session) -> Json:
    pinned = session.pin_order is not None
    return {"pinned": pinned, "pin_order": session.pin_order, "archived": session.archived}


def summary(session: Session, live: Json, outstanding: bool) -> Json:
    return live | {
        "id": session.id,
        "name": session.name or session.automatic_name,
        "automatic_name": session.automatic_name,
        "workspace": session.workspace,
        "location": {"host": None, "user": None, "path": session.workspace, "label": None},
        "parent_id": session.parent_id,
        "root_id": session.root_id,
        "address": session.address,
        "depth": session.depth,
        "outstanding": outstanding,
        "closed": session.closed,
        "created_at": timestamp(session.created_at),
        "activity_at": timestamp(session.activity_at),
        "provider_profile": session.provider_profile,
        "model": session.model,
        "effort": session.effort,
        "preview": views.preview(session.preview, session.transcript_count),
        "preferences": _preferences(session) | {"opens": session.opens},
    }


def configuration(session: Session, family_revision: int | None) -> Json:
    value = {
        "id": session.id,
        "name": session.name,
        "workspace": session.workspace,
        "provider_profile": session.provider_profile,
        "model": session.model,
        "effort": session.effort,
        "preferences": _preferences(session),
        "selection": {section: (session.selection or {}).get(section, {}) for section in SECTIONS},
        "revision": str(session.revision),
        "family_revision": str(family_revision),
    }
    url = f"/sessions/{session.id}?view=configuration"
    return {"url": url, "etag": etag(session, family_revision), "value": value}


def _effective(plan: Plan) -> Json:
    return {
        section: {id: candidate.enabled for id, candidate in plan.of(kind).items()}
        for section, kind in SECTIONS.items()
    }


def _composition(desired: Plan, loaded: Composition | None) -> Json:
    revision, quarantine = desired.revision, loaded.quarantine() if loaded else {}
    leases = loaded.leases if loaded else {}
    return {
        "desired_revision": revision,
        "loaded_revision": loaded and loaded.revision,
        "needs_reload": loaded is not None and loaded.revision != revision,
        "dependencies": {},
        "quarantine": [
            {"id": name, "reason": {"code": why.code, "detail": why.detail[:QUARANTINE_CHARS_MAX]}}
            for name, why in quarantine.items()
        ],
        "availability": {name: lease.is_ready for name, lease in leases.items()},
    }


def _workspace_change(snapshot: Snapshot) -> Json | None:
    session = snapshot.session
    if not session.must_move:
        return None
    return {
        "desired": session.workspace,
        "active": session.active_workspace,
        "state": "applying" if snapshot.is_moving else "deferred",
        "revision": str(session.workspace_revision),
    }


def _pending(input: Waiting) -> Json:
    return {
        "id": input.id,
        "kind": input.kind,
        "preview": views.preview(input.preview, 0),
        "accepted_at": timestamp(input.decided_at),
        "acceptance_order": input.acceptance_order,
        "delivery": "pending",
        "blocking_reason": views.reason(input.blocking_reason),
    }


async def full(daemon: Daemon, snapshot: Snapshot, tail: int = 100) -> Json:
    """History is read afterwards, but only as far as the snapshot's own high-water mark."""
    session = snapshot.session

    def read(db: Db) -> tuple[Page, Creation | None, int | None, Spent, list[Json]]:
        require_session(db, session.id)
        newest = Window.before(session.high_water + 1, tail)
        return (
            history.read_page(db, session.id, newest, session.high_water),
            operations.find_creation(db, session.id),
            families.revision(db, session.root_id),
            families.spent(db, session.root_id),
            daemon.family.hosting.glances(db, session),
        )

    page, creation, family_revision, family_spent, glances = await daemon.store.read(read)
    resource, composer = configuration(session, family_revision), daemon.runtime.composer
    desired = await composer.glimpse(session)
    return summary(session, snapshot.summary, snapshot.outstanding) | {
        "creation": views.provenance(creation),
        "revision": resource["value"]["revision"],
        "family_revision": resource["value"]["family_revision"],
        "configuration_resource": resource,
        "workspace_change": _workspace_change(snapshot),
        "selection": {
            "overrides": resource["value"]["selection"],
            "effective": _effective(desired),
        },
        "composition": _composition(desired, composer.loaded.get(session.id)),
        "kernel": snapshot.kernel,
        "pending_inputs": [_pending(input) for input in snapshot.waiting],
        "input_order": session.input_order,
        "usage": views.usage(session.usage),
        "last_turn": attrs.asdict(session.last_turn) if session.last_turn else None,
        "spent": {"session": views.spent(session.spent), "family": views.spent(family_spent)},
        "active_output": await active_output(daemon, session.id, snapshot.output),
        "history": page_view(daemon, session.id, page, "entries", None),
        "glances": glances,
    }
