"""The model's way to the same handlers that serve HTTP."""

import base64
from collections.abc import Callable

import trio
from attrs import frozen

from owners.common.shapes import Json
from owners.extensions.webhooks import intake
from owners.extensions.webhooks.deliveries import Deliveries
from owners.extensions.webhooks.hooks import HOOKS_PER_SESSION_MAX, Hooks
from owners.family.extensions import Agent, Request
from owners.tools.declaration import BadArguments, Tool, ToolResult, argument

NAME = "webhook"
DESCRIPTION = "Your inbound webhooks and their deliveries. Changes need the user's grant."
DELIVERIES_SHOWN_MAX = 50

READS = ("list", "deliveries", "read")


@frozen
class Arguments:
    action: str = argument(enum=[*READS, "create", "enable", "disable", "delete"])
    name: str = argument("Hook; for read, delivery ID", default="")
    header: str | None = argument("Signature header, for create", default=None)
    offset: int = argument(default=0, minimum=0)


def _hook_line(hook: Json) -> str:
    value, obstacle = hook["configuration_resource"]["value"], hook["deferral_reason"]
    return (
        f"{value['name']}: {'enabled' if value['enabled'] else 'disabled'}, "
        f"POST {hook['delivery_url']}, signed in {value['signature_header']}, "
        f"{hook['pending_count']} pending. {obstacle['detail'] if obstacle else ''}"
    ).rstrip()


def _delivery_line(delivery: Json) -> str:
    reason = delivery["deferral_reason"]
    state = "delivered" if delivery["delivered_at"] else reason["code"] if reason else "pending"
    event = f" (event {delivery['event_type']})" if delivery["event_type"] else ""
    return f"{delivery['id']} {delivery['received_at']} {state}{event}"


@frozen
class WebhookTool:
    hooks: Hooks
    deliveries: Deliveries
    redact: Callable[[str], str]
    agent: Agent

    def tool(self) -> Tool:
        return Tool(NAME, DESCRIPTION, "unknown", Arguments, self._handle, harmless_actions=READS)

    async def _handle(self, given: Arguments, stop: trio.Event) -> ToolResult:
        if given.action != "list" and not given.name:
            raise BadArguments(f"`{given.action}` needs `name`.")
        return ToolResult("ok", await self._perform(given))

    async def _perform(self, given: Arguments) -> str:
        match given.action:
            case "list":
                return "\n".join(map(_hook_line, await self._own_hooks())) or "You have no hooks."
            case "deliveries":
                return await self._list_deliveries(await self._id_of(given.name))
            case "read":
                return await self._read(given.name, given.offset)
            case "create":
                return await self._create(given.name, given.header)
            case "delete":
                await self.hooks.delete(
                    Request({"hook_id": await self._id_of(given.name)}), self.agent
                )
            case _:
                target = {"hook_id": await self._id_of(given.name)}
                change = {"enabled": given.action == "enable"}
                await self.hooks.patch(Request(target, change), self.agent)
        return f"{given.name} is {given.action}d."

    async def _own_hooks(self) -> list[Json]:
        query = {"session_id": self.agent.session_id, "limit": HOOKS_PER_SESSION_MAX}
        return list((await self.hooks.list(Request(query), self.agent)).body["items"])

    async def _id_of(self, name: str) -> str:
        for hook in await self._own_hooks():
            value = hook["configuration_resource"]["value"]
            if name in (value["name"], value["id"]):
                return str(value["id"])
        raise BadArguments("You have no hook of that name. Use the action `list`.")

    async def _list_deliveries(self, hook_id: str) -> str:
        query = {"hook_id": hook_id, "state": "all", "limit": DELIVERIES_SHOWN_MAX}
        found = (await self.deliveries.list(Request(query), self.agent)).body
        lines = "\n".join(map(_delivery_line, found["items"])) or "It has no deliveries."
        return f"{lines}\n[Older ones are left out.]" if found["next"] else lines

    async def _read(self, delivery_id: str, offset: int) -> str:
        found = (await self.deliveries.get(Request({"delivery_id": delivery_id}), self.agent)).body
        data, is_text = found["payload"]["data"], found["payload"]["encoding"] == "utf8"
        text = self.redact(intake.as_text(data.encode() if is_text else base64.b64decode(data)))
        return intake.framed(text, delivery_id, found["hook_name"], found["event_type"], offset)

    async def _create(self, name: str, header: str | None) -> str:
        body = {"session_id": self.agent.session_id, "name": name}
        if header:
            body["signature_header"] = header
        created = await self.hooks.create(Request(body=body), self.agent)
        return (
            f"{name} takes POST {created.location}/deliveries. You are never shown its secret: "
            "your user must rotate that, and give the new one to the sender."
        )
