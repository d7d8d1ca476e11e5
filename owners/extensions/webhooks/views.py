"""Hooks, deliveries and permissions, as clients see them."""

import base64

from attrs import asdict

from owners.common.identity import timestamp
from owners.common.shapes import Json
from owners.extensions.webhooks.records import Delivery, Hook, Permission
from owners.family.extensions import Host
from store.rows import Reason

HOOKS_URL = "/extensions/webhooks/hooks"

_PING = Reason("ping", "It only tested the hook, so the session was not woken.")
_DISCARDED = Reason("discarded", "The session was closed before it read this, and never will.")


def hook_url(hook: Hook) -> str:
    return f"{HOOKS_URL}/{hook.id}"


def hook_etag(hook: Hook) -> str:
    return f'"{hook.id}.{hook.revision}"'


def configuration(hook: Hook) -> Json:
    return {
        "id": hook.id,
        "name": hook.name,
        "session_id": hook.session_id,
        "enabled": hook.enabled,
        "signature_scheme": hook.signature_scheme,
        "signature_header": hook.signature_header,
        "signature_prefix": hook.signature_prefix,
        "revision": str(hook.revision),
    }


def hook_resource(hook: Hook) -> Json:
    url = f"{hook_url(hook)}?view=configuration"
    return {"url": url, "etag": hook_etag(hook), "value": configuration(hook)}


def hook(hook: Hook, origin: str, pending_count: int, obstacle: Reason | None) -> Json:
    return {
        "configuration_resource": hook_resource(hook),
        "delivery_url": f"{origin}{hook_url(hook)}/deliveries",
        "pending_count": pending_count,
        "deferral_reason": obstacle and asdict(obstacle),
    }


def _why_undelivered(host: Host, delivery: Delivery) -> Reason | None:
    if delivery.is_pending:
        return host.blocking_reason(delivery.session_id)
    return _PING if delivery.is_ping else _DISCARDED


def delivery(host: Host, delivery: Delivery) -> Json:
    is_delivered = delivery.delivered_at is not None
    reason = None if is_delivered else _why_undelivered(host, delivery)
    return {
        "id": delivery.id,
        "hook_id": delivery.hook_id,
        "hook_name": delivery.hook_name,
        "session_id": delivery.session_id,
        "event_type": delivery.event_type,
        "received_at": timestamp(delivery.received_at),
        "delivered_at": timestamp(delivery.delivered_at),
        "attempts": int(is_delivered),  # the one try is a commit, which cannot half succeed
        "deferral_reason": reason and asdict(reason),
    }


def payload(body: bytes) -> Json:
    try:
        return {"encoding": "utf8", "data": body.decode()}
    except UnicodeDecodeError:
        return {"encoding": "base64", "data": base64.b64encode(body).decode()}


def permission_resource(permission: Permission) -> Json:
    return {
        "url": f"/extensions/webhooks/permissions/{permission.session_id}",
        "etag": f'"{permission.session_id}.{permission.revision}"',
        "value": asdict(permission) | {"revision": str(permission.revision)},
    }
