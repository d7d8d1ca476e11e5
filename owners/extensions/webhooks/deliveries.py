"""Reading deliveries, and forgetting old ones. A pending delivery is never forgotten."""

from functools import partial

from attrs import frozen

from owners.common.identity import RETENTION_MS
from owners.common.pages import page
from owners.common.refusal import Refusal
from owners.extensions.webhooks import permissions, records, views
from owners.extensions.webhooks.hooks import no_such_hook
from owners.extensions.webhooks.records import Delivery
from owners.family.extensions import Caller, Host, Request, Response
from store.crash import Boundary
from store.database import Db

SETTLED_PER_SESSION_MAX = 1000
TIDIED_PER_COMMIT_MAX = 200

TIDY = Boundary("webhook.tidy")


def trim(db: Db, session_id: str) -> None:
    records.remove_deliveries(db, records.settled_beyond(db, session_id, SETTLED_PER_SESSION_MAX))


@frozen
class Deliveries:
    host: Host

    async def list(self, request: Request, caller: Caller) -> Response:
        hook_id, limit = request["hook_id"], request["limit"]

        def query(db: Db) -> tuple[Delivery, ...]:
            # A deleted hook is known by its deliveries alone.
            witness = records.find_hook(db, hook_id) or next(
                iter(records.deliveries(db, hook_id, "all", None, 1)), None
            )
            if witness is None or not permissions.can_see(caller, witness.session_id):
                raise no_such_hook()
            return tuple(
                records.deliveries(db, hook_id, request["state"], request.after, limit + 1)
            )

        found, view = await self.host.ledger.read(query), partial(views.delivery, self.host)
        return Response(page(found, limit, view, lambda last: request.token_for(last.number)))

    async def get(self, request: Request, caller: Caller) -> Response:
        def query(db: Db) -> tuple[Delivery, bytes]:
            delivery = records.find_delivery(db, request["delivery_id"])
            if delivery is None or not permissions.can_see(caller, delivery.session_id):
                detail = "No delivery has this ID. An old one may have been forgotten."
                raise Refusal("missing", "delivery_not_found", detail)
            return delivery, records.payload(db, delivery.id)

        delivery, payload = await self.host.ledger.read(query)
        return Response(views.delivery(self.host, delivery) | {"payload": views.payload(payload)})

    async def tidy(self) -> None:
        oldest_kept = self.host.clock() - RETENTION_MS
        expired = partial(records.settled_before, time=oldest_kept, limit=TIDIED_PER_COMMIT_MAX)
        while await self.host.ledger.read(expired):
            await self.host.ledger.write(
                TIDY, lambda db: records.remove_deliveries(db, expired(db))
            )
