"""/server"""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import trio

from daemon.home import PROTOCOL
from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from daemon.shutdown import DRAIN_SECONDS
from owners.common import pages
from owners.common.identity import timestamp
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from store.database import StorageError
from store.tables import requests, search
from store.tables.requests import Quota

QUOTAS_MAX = 200
HISTORY_BYTES_MAX = 256 * 1024
PROBE_WAIT_SECONDS_MAX = 1.0

CAPABILITIES = {
    "session_replay": 2,
    "durable_inputs": 1,
    "collection_invalidation": 1,
    "tool_progress": 1,
    "catalog": 1,
    "context": 1,
    "storage_report": 1,
    "workspace_browsing": 1,
    "provider_auth": 1,
    "session_environment": 1,
    "policy": 1,
    "approvals": 1,
    "same_user_tickets": 1,
    "token_rotation": 1,
    "transcript_search": 1,
    "web": 1,
    "webhook_tokens": 1,
}

try:
    BUILD: str | None = version("creche")
except PackageNotFoundError:
    BUILD = None


def _quota(quota: Quota) -> Json:
    is_spent = quota.used_percent is not None and quota.used_percent >= 100
    return {
        "sequence": quota.sequence,
        "provider": quota.provider,
        "account_id": quota.account_id,
        "limit_id": quota.limit_id,
        "label": quota.label,
        "used_percent": quota.used_percent,
        "resets_at": timestamp(quota.resets_at),
        "observed_at": timestamp(quota.observed_at),
        "status": "exhausted" if is_spent else "ok",
        "source": "response headers",
    } | dict.fromkeys(("plan", "window_label", "window_seconds", "scope", "error"))


async def _latest_quota(daemon: Daemon) -> list[Json] | None:
    try:
        found = await daemon.store.read(lambda db: requests.latest_quota(db, QUOTAS_MAX))
    except StorageError:  # a client must be able to attach, and to stop us, even so
        return None
    return [_quota(quota) for quota in found]


async def _notices(daemon: Daemon) -> list[Json]:
    sandbox = daemon.runtime.kernels.sandbox
    with trio.move_on_after(PROBE_WAIT_SECONDS_MAX):
        await sandbox.check()
    # Apart, so that having dismissed the one does not hide the other.
    warnings = {"sandbox-required" if sandbox.refusal else "sandbox-unavailable": sandbox.warning}
    with suppress(StorageError):
        if not await daemon.store.read(search.is_in_use):
            warnings["search-damaged"] = search.OUT_OF_USE
    dismissed = daemon.runtime.settings.latest.groups.ui.dismissed_notices
    return [
        {"id": notice_id, "kind": "warning", "message": message}
        for notice_id, message in warnings.items()
        if message and notice_id not in dismissed
    ]


async def get_server(daemon: Daemon, call: Call) -> Reply:
    composer = daemon.runtime.composer
    server: Json = {
        "instance_id": daemon.claim.instance_id,
        "protocol": PROTOCOL,
        "state": "draining" if daemon.shutdown.requested.is_set() else "ready",
        "capabilities": CAPABILITIES,
        "build": BUILD,
        "digest": None,
        "extensions": [
            {"name": feature.name, "version": 1}
            for feature in composer.features
            if feature.is_service and composer.is_served(feature.name)
        ],
        "quota": await _latest_quota(daemon),
        "notices": await _notices(daemon),
    }
    if call["include"] is None:
        call.refuse("limit", "next", when="unless you include quota_history")
        return Reply(server)
    limit, tokens = call["limit"], Tokens(daemon, "quota", call["limit"])
    before = tokens.redeem(call["next"]) if call["next"] else None
    found = await daemon.store.read(lambda db: requests.quota_history(db, before, limit + 1))
    history = pages.page(
        found, limit, _quota, lambda last: tokens.issue(last.sequence), HISTORY_BYTES_MAX
    )
    return Reply(server | {"quota_history": history})


async def shutdown_server(daemon: Daemon, call: Call) -> Reply:
    instance_id = daemon.claim.instance_id
    if call.body["instance_id"] != instance_id:
        detail = "That daemon has gone, and another runs. Read /server before you stop this one."
        raise Refusal(409, "instance_changed", detail)
    timeout_ms = call.body.get("timeout_ms")
    daemon.shutdown.request(timeout_ms / 1000 if timeout_ms else DRAIN_SECONDS)
    return Reply({"instance_id": instance_id, "state": "draining"}, 202)


HANDLERS: dict[str, Handler] = {"getServer": get_server, "shutdownServer": shutdown_server}
