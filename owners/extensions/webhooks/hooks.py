"""Making, reading, changing and deleting hooks."""

import secrets
from collections.abc import Callable

from attrs import evolve, frozen

from owners.common.identity import new_id
from owners.common.pages import page
from owners.common.refusal import Refusal, closed
from owners.common.shapes import Json
from owners.extensions.webhooks import permissions, records, rules, views
from owners.extensions.webhooks.records import Hook
from owners.family.extensions import NOT_REQUESTED, Caller, Host, Request, Response
from owners.session.records.change import require_session
from store.crash import Boundary
from store.database import Db
from store.rows import Reason

HOOKS_PER_SESSION_MAX = 50
NEW_SECRET_BYTES = 32

EDIT = Boundary("webhook.edit")

_CLOSED = Reason("session_closed", "The session is closed, so it takes no more deliveries.")


def no_such_hook() -> Refusal:
    return Refusal("missing", "hook_not_found", "No hook has this ID. List the hooks to find it.")


def _visible(db: Db, request: Request, caller: Caller) -> Hook:
    hook = records.find_hook(db, request["hook_id"])
    if hook is None or not permissions.can_see(caller, hook.session_id):
        raise no_such_hook()
    return hook


def _changeable(db: Db, request: Request, caller: Caller) -> Hook:
    hook = _visible(db, request, caller)
    permissions.require_manager(db, caller, hook.session_id)
    request.require_match(views.hook_etag(hook))
    return hook


def _save(db: Db, hook: Hook) -> Hook:
    others = [other for other in records.hooks(db, hook.session_id) if other.id != hook.id]
    if any(other.name == hook.name for other in others):
        detail = f"The session has a hook named {hook.name}. Choose another name."
        raise Refusal("conflict", "hook_name_taken", detail)
    if len(others) >= HOOKS_PER_SESSION_MAX:
        detail = f"A session may have {HOOKS_PER_SESSION_MAX} hooks. Delete one first."
        raise Refusal("conflict", "too_many_hooks", detail)
    records.save_hook(db, hook)
    return hook


def _secret(body: Json) -> str:
    return body.get("secret") or secrets.token_hex(NEW_SECRET_BYTES)


def _change(hook: Hook) -> Json:
    return {"resource": views.hook_resource(hook), "notification": NOT_REQUESTED}


@frozen
class _Standing:
    hook: Hook
    pending_count: int
    fault: Reason | None


@frozen
class Hooks:
    host: Host

    async def list(self, request: Request, caller: Caller) -> Response:
        session_id, limit = request["session_id"], request["limit"]
        permissions.require_sight(caller, session_id)
        found = await self.host.ledger.read(
            lambda db: [
                self._standing(db, hook)
                for hook in records.hooks(db, session_id, request.after or "", limit + 1)
            ]
        )
        return Response(
            page(
                found,
                limit,
                lambda standing: self._view(standing, request),
                lambda standing: request.token_for(standing.hook.id),
            )
        )

    async def get(self, request: Request, caller: Caller) -> Response:
        standing = await self.host.ledger.read(
            lambda db: self._standing(db, _visible(db, request, caller))
        )
        if request["view"] == "configuration":
            return Response(views.configuration(standing.hook), etag=views.hook_etag(standing.hook))
        return Response(self._view(standing, request))

    async def create(self, request: Request, caller: Caller) -> Response:
        rules.check(request.body, [*rules.SETTINGS, "session_id", "secret"], ["name", "session_id"])
        if "secret" in request.body:
            permissions.require_human(caller, "choose a secret")
        hook_id, session_id, secret = new_id(), request.body["session_id"], _secret(request.body)
        settings = {name: value for name, value in request.body.items() if name != "secret"}

        def job(db: Db) -> Hook:
            permissions.require_manager(db, caller, session_id)
            if require_session(db, session_id).closed:
                raise closed()
            sealed = records.seal(self.host, hook_id, secret)
            hook = rules.changed(Hook(hook_id, session_id, settings["name"], sealed), settings)
            rules.require_sendable(hook, secret)
            return _save(db, hook)

        hook = await self._commit(job)
        shown = {"secret": secret} if caller == "human" else {}
        return Response(_change(hook) | shown, location=views.hook_url(hook))

    async def patch(self, request: Request, caller: Caller) -> Response:
        rules.check(request.body, rules.SETTINGS)

        def job(db: Db) -> Hook:
            old = _changeable(db, request, caller)
            new = rules.changed(old, request.body)
            rules.require_sendable(new, records.unseal(self.host, new) or "")
            return old if new == old else _save(db, evolve(new, revision=old.revision + 1))

        return Response(_change(await self._commit(job)))

    async def rotate(self, request: Request, caller: Caller) -> Response:
        permissions.require_human(caller, "rotate a secret")
        rules.check(request.body, ["secret"])
        secret = _secret(request.body)

        def job(db: Db) -> Hook:
            hook = _changeable(db, request, caller)
            rules.require_sendable(hook, secret)
            sealed = records.seal(self.host, hook.id, secret)
            return _save(db, evolve(hook, sealed_secret=sealed, revision=hook.revision + 1))

        return Response(_change(await self._commit(job)) | {"secret": secret})

    async def delete(self, request: Request, caller: Caller) -> Response:
        def job(db: Db) -> Hook:
            hook = _changeable(db, request, caller)
            records.remove_hook(db, hook.id)
            return hook

        hook = await self._commit(job)
        return Response({"id": hook.id, "notification": NOT_REQUESTED})

    async def _commit(self, job: Callable[[Db], Hook]) -> Hook:
        hook = await self.host.ledger.write(EDIT, job)
        self.host.changed(views.hook_url(hook), lambda session: session.id == hook.session_id)
        return hook

    def _standing(self, db: Db, hook: Hook) -> _Standing:
        fault = None
        if require_session(db, hook.session_id).closed:
            fault = _CLOSED
        elif records.unseal(self.host, hook) is None:
            fault = records.UNREADABLE
        return _Standing(hook, records.pending_count(db, hook.id), fault)

    def _view(self, standing: _Standing, request: Request) -> Json:
        hook, count = standing.hook, standing.pending_count
        blocked = self.host.blocking_reason(hook.session_id) if count else None
        return views.hook(hook, request.origin, count, standing.fault or blocked)
