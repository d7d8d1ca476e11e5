"""Who may see and change a session's hooks."""

from attrs import evolve, frozen

from owners.common.refusal import Refusal
from owners.extensions.webhooks import records, rules, views
from owners.extensions.webhooks.records import Permission
from owners.family.extensions import NOT_REQUESTED, Agent, Caller, Host, Request, Response
from owners.session.records.change import require_session
from store.crash import Boundary
from store.database import Db

PERMIT = Boundary("webhook.permit")


def can_see(caller: Caller, session_id: str | None) -> bool:
    return caller == "human" or (isinstance(caller, Agent) and caller.session_id == session_id)


def require_sight(caller: Caller, session_id: str | None) -> None:
    if not can_see(caller, session_id):
        raise Refusal("forbidden", "forbidden", "An agent reaches only its own session's webhooks.")


def require_manager(db: Db, caller: Caller, session_id: str) -> None:
    require_sight(caller, session_id)
    if caller != "human" and not records.permission(db, session_id).agent_manage:
        detail = "You may not change webhooks. Ask your user to do it, or to grant agent_manage."
        raise Refusal("forbidden", "forbidden", detail)


def require_human(caller: Caller, deed: str) -> None:
    if caller != "human":
        raise Refusal("forbidden", "forbidden", f"Only the user may {deed}.")


def _current(db: Db, session_id: str) -> Permission:
    return records.permission(db, require_session(db, session_id).id)


@frozen
class Permissions:
    host: Host

    async def get(self, request: Request, caller: Caller) -> Response:
        require_sight(caller, session_id := request["session_id"])
        permission = await self.host.ledger.read(lambda db: _current(db, session_id))
        resource = views.permission_resource(permission)
        return Response(resource["value"], etag=resource["etag"])

    async def patch(self, request: Request, caller: Caller) -> Response:
        require_human(caller, "grant or revoke agent_manage")
        rules.check(request.body, ["agent_manage"])
        session_id = request["session_id"]

        def job(db: Db) -> Permission:
            old = _current(db, session_id)
            request.require_match(views.permission_resource(old)["etag"])
            if (new := evolve(old, **request.body)) != old:
                records.save_permission(db, new := evolve(new, revision=old.revision + 1))
            return new

        resource = views.permission_resource(await self.host.ledger.write(PERMIT, job))
        self.host.changed(resource["url"], lambda session: session.id == session_id)
        return Response({"resource": resource, "notification": NOT_REQUESTED})
