"""Taking a delivery from a stranger, whose signature is all that speaks for it."""

import hashlib

from attrs import frozen

from owners.common.identity import new_id
from owners.common.refusal import Refusal, closed
from owners.extensions.webhooks import deliveries, payloads, records, rules, sealing, views
from owners.extensions.webhooks.records import Arrival, Hook
from owners.family.extensions import Caller, Host, Post, Request, Response
from owners.session.records.change import require_session
from store.crash import Boundary
from store.database import Db
from store.tables.conversation import Mail
from store.tables.inbox import Letter

ACCEPT = Boundary("webhook.accept")


def _letter(arrival: Arrival, text: str) -> Letter:
    return Letter(
        arrival.id,
        arrival.session_id,
        records.NAME,
        text,
        Mail(arrival.id, "webhook", None, arrival.hook_name),
        payloads.framed(text, arrival.id, arrival.hook_name, arrival.event_type),
        is_prompt=True,
    )


def _earlier_id(db: Db, arrival: Arrival) -> str | None:
    if not (
        arrival.event_id and (same := records.find_event(db, arrival.hook_id, arrival.event_id))
    ):
        return None
    if same.digest != arrival.digest:
        detail = "This event ID came before with another body. Give each event its own ID."
        raise Refusal("conflict", "event_conflict", detail)
    return same.id


@frozen
class Intake:
    host: Host

    async def accept(self, request: Request, caller: Caller) -> Response:
        # A read comes first, so that a stranger without the secret never reaches the writer.
        hook, secret = await self.host.ledger.read(lambda db: self._authenticate(db, request))
        payload = payloads.without(secret, request.raw_body)
        text = self.host.redact(payloads.as_text(payload))
        event_type = rules.event_type(request.headers)
        arrival = Arrival(
            new_id(),
            hook.session_id,
            hook.id,
            hook.name,
            rules.event_id(request.headers, request.raw_body),
            event_type,
            rules.is_ping(event_type, text),
            self.host.clock(),
            hashlib.sha256(request.raw_body).digest(),
        )

        def job(db: Db, post: Post) -> str:
            self._authenticate(db, request)  # it may since have been disabled, deleted or rotated
            if earlier_id := _earlier_id(db, arrival):
                return earlier_id
            if require_session(db, hook.session_id).closed:
                raise closed()
            if not arrival.is_ping:
                post(_letter(arrival, text))
            records.add_delivery(db, arrival, payload)
            deliveries.trim(db, hook.session_id)
            return arrival.id

        delivery_id = await self.host.deliver(ACCEPT, job)
        self.host.changed(views.hook_url(hook), lambda session: session.id == hook.session_id)
        return Response({"delivery_id": delivery_id})

    def _authenticate(self, db: Db, request: Request) -> tuple[Hook, str]:
        hook = records.find_hook(db, request["hook_id"])
        if hook is None or not hook.enabled:
            raise Refusal("missing", "hook_not_found", "No enabled hook has this address.")
        if (secret := sealing.unseal(self.host, hook)) is None:
            raise Refusal("unavailable", sealing.UNREADABLE.code, sealing.UNREADABLE.detail)
        if not rules.is_signed(hook, secret, request.headers, request.raw_body):
            detail = (
                "The signature is missing or wrong. "
                "Check the hook's scheme, header, prefix and secret."
            )
            raise Refusal("forbidden", "invalid_signature", detail)
        return hook, secret
