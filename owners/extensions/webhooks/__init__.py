"""Webhooks: a signed POST from outside becomes work for a session."""

from collections.abc import Mapping, Sequence

import trio

from owners.common import forms
from owners.extensions.webhooks import records, tool, views
from owners.extensions.webhooks.deliveries import Deliveries
from owners.extensions.webhooks.hooks import Hooks
from owners.extensions.webhooks.intake import Intake
from owners.extensions.webhooks.permissions import Permissions
from owners.family.extensions import Agent, Extension, Handler, Host
from owners.runtime.composition.features import THIS_SESSION, Feature, http_command
from owners.tools.declaration import Tool
from store.database import Db
from store.tables.inbox import Letter

TIDY_SECONDS = 3600

_LIST = forms.operation("listHooks", f"GET {views.HOOKS_URL}", query=THIS_SESSION)


class Webhooks(Extension):
    feature = Feature(
        records.NAME,
        "Webhooks",
        "Wakes a session when another service sends it a signed request.",
        is_service=True,
        tool_names=[tool.NAME],
        commands=[http_command("hooks", "List this session's webhooks.", _LIST)],
        capabilities=["webhook_tokens"],
    )
    schema = records.SCHEMA

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._hooks, self._deliveries = Hooks(host), Deliveries(host)

    def handlers(self) -> Mapping[str, Handler]:
        permissions = Permissions(self.host)
        return {
            "listHooks": self._hooks.list,
            "createHook": self._hooks.create,
            "getHook": self._hooks.get,
            "patchHook": self._hooks.patch,
            "deleteHook": self._hooks.delete,
            "rotateHookSecret": self._hooks.rotate,
            "deliverWebhook": Intake(self.host).accept,
            "listHookDeliveries": self._deliveries.list,
            "getDelivery": self._deliveries.get,
            "getHookPermission": permissions.get,
            "patchHookPermission": permissions.patch,
        }

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [tool.WebhookTool(self._hooks, self._deliveries, self.host.redact, agent).tool()]

    async def run(self) -> None:
        while True:
            await self._deliveries.tidy()
            await trio.sleep(TIDY_SECONDS)

    def letter_was_read(self, db: Db, letter: Letter, now: int) -> None:
        records.mark_delivered(db, letter.id, now)
